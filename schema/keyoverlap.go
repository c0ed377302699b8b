package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"unicode"
)

// Overlaps reports whether some key could be rendered by both.
func (k *Keys) Overlaps(other *Keys) bool {
	mine, theirs := k.template.prefix, other.template.prefix
	if !strings.HasPrefix(mine, theirs) && !strings.HasPrefix(theirs, mine) {
		return false
	}
	return k.typed() && other.typed() && intersect(k.automaton(), other.automaton())
}

// expression is a regular expression for the keys, with a group for each field.
func (k *Keys) expression() string {
	var out strings.Builder
	out.WriteString(regexp.QuoteMeta(k.template.prefix))
	for i, p := range k.template.parts {
		out.WriteString("(" + fieldExpression(p, k.types[i]) + ")" + regexp.QuoteMeta(p.suffix))
	}
	return out.String()
}

func fieldExpression(p part, kind Type) string {
	const (
		whole    = `(?:0|[1-9]\d*)`
		date     = `\d{4}-\d\d-\d\d`
		fraction = `(?:\.\d{1,6})?`
		clock    = `\d\d:\d\d:\d\d` + fraction
	)
	switch {
	case p.md5:
		return `[0-9a-f]{32}`
	case kind == Integer:
		return `0|-?[1-9]\d{0,19}`
	case kind == Decimal:
		return `-?[1-9]\d*(?:\.\d+)?|0(?:\.\d+)?|-0\.0*[1-9]\d*`
	case kind == Float:
		return `-?` + whole + `(?:\.\d*[1-9])?(?:e[-+]\d+)?`
	case kind == Binary:
		return `(?:[0-9a-f]{2})*`
	case kind == Date:
		return date
	case kind == Time:
		return `-?[1-9]?` + clock
	case kind == DateTime:
		return date + ` ` + clock
	case kind == Timestamp && p.lower:
		return date + `t` + clock + `z`
	case kind == Timestamp:
		return date + `T` + clock + `Z`
	case p.lower:
		return lowered() + `*`
	case p.separator != "":
		return fmt.Sprintf(`(?:[^%%\x{%x}]|%%25|%s)*`, []rune(p.separator)[0], appendPercent(nil, p.separator))
	}
	return `(?s:.*)`
}

// lowered is the class of the characters that |lower leaves as they are.
var lowered = sync.OnceValue(func() string {
	class := []rune("[^")
	for _, cases := range unicode.CaseRanges {
		for r := rune(cases.Lo); r <= rune(cases.Hi); r++ {
			if unicode.ToLower(r) != r {
				class = append(class, r)
			}
		}
	}
	return string(class) + "]"
})

func (k *Keys) automaton() *syntax.Prog {
	parsed, _ := syntax.Parse(k.expression(), syntax.Perl) // of bounded size, from quoted text
	program, _ := syntax.Compile(parsed.Simplify())
	return program
}

// intersect runs two automata side by side, over every text that both can read.
func intersect(a, b *syntax.Prog) bool {
	type state struct{ a, b uint32 }
	seen := map[state]bool{}
	pending := []state{{uint32(a.Start), uint32(b.Start)}}
	for len(pending) > 0 {
		at := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[at] {
			continue
		}
		seen[at] = true
		x, y := &a.Inst[at.a], &b.Inst[at.b]
		switch freeX, freeY := freeMoves(x), freeMoves(y); {
		case freeX != nil:
			for _, next := range freeX {
				pending = append(pending, state{next, at.b})
			}
		case freeY != nil:
			for _, next := range freeY {
				pending = append(pending, state{at.a, next})
			}
		case x.Op == syntax.InstMatch && y.Op == syntax.InstMatch:
			return true
		case readsStartOf(x, y) || readsStartOf(y, x):
			pending = append(pending, state{x.Out, y.Out})
		}
	}
	return false
}

// freeMoves returns where an instruction leads without reading a character.
func freeMoves(inst *syntax.Inst) []uint32 {
	switch inst.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		return []uint32{inst.Out, inst.Arg}
	case syntax.InstCapture, syntax.InstNop:
		return []uint32{inst.Out}
	default:
		return nil
	}
}

// readsStartOf reports whether x reads the first character of one of y's ranges.
// If two ranges meet, one of them holds the other's first character.
func readsStartOf(x, y *syntax.Inst) bool {
	for i := 0; i < len(y.Rune); i += 2 {
		if x.MatchRune(y.Rune[i]) {
			return true
		}
	}
	return false
}
