package schema

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const maxTemplateBytes = 1024

// Template is a cache's key: fixed text with columns in braces.
type Template struct {
	text   string
	prefix string
	parts  []part
	escape bool
}

// part is one field and the fixed text that follows it.
type part struct {
	name       string
	lower, md5 bool
	suffix     string

	// separator is the first character of suffix if another field follows in a
	// loaded key, and otherwise empty. The field's text never holds it unescaped.
	separator string
}

// ParseTemplate reads a key template. escape is for keys that cachesync loads,
// which must name one row each; without it the application owns the keys, and
// values go into them as they are. What depends on the columns' types is left
// to Keys.Check.
func ParseTemplate(text string, escape bool) (*Template, error) {
	if len(text) > maxTemplateBytes || !utf8.ValidString(text) {
		return nil, fmt.Errorf("a key template must be UTF-8 text of at most %d bytes", maxTemplateBytes)
	}
	t := &Template{text: text, escape: escape}
	err := t.split()
	if err == nil && escape {
		err = t.separate()
	}
	if err != nil {
		return nil, fmt.Errorf("key %q %w", text, err)
	}
	return t, nil
}

func (t *Template) split() error {
	var rest string
	var err error
	if t.prefix, rest, err = cutFixed(t.text); err != nil {
		return err
	}
	if t.prefix == "" {
		return errors.New(`has no fixed prefix, so it would claim other keys in Redis: begin it with text, as in "user:{id}"`)
	}
	for rest != "" {
		field, after, closed := strings.Cut(rest[1:], "}")
		if !closed || strings.Contains(field, "{") {
			return errors.New("has a { that is not closed: add a }, or write {{ for a literal brace")
		}
		p, err := parseField(field)
		if err != nil {
			return err
		}
		if p.suffix, rest, err = cutFixed(after); err != nil {
			return err
		}
		t.parts = append(t.parts, p)
	}
	return nil
}

// cutFixed reads fixed text up to the brace that opens a field, or to the end.
func cutFixed(text string) (fixed, rest string, err error) {
	var out []byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case (c == '{' || c == '}') && i+1 < len(text) && text[i+1] == c:
			i++
		case c == '{':
			return string(out), text[i:], nil
		case c == '}':
			return "", "", errors.New("has a } that closes nothing: write }} for a literal brace")
		}
		out = append(out, text[i])
	}
	return string(out), "", nil
}

func parseField(field string) (part, error) {
	words := strings.Split(field, "|")
	p := part{name: strings.TrimSpace(words[0])}
	if p.name == "" {
		return p, errors.New("has braces with no column in them: name one, as in {id}")
	}
	for _, word := range words[1:] {
		switch word = strings.TrimSpace(word); {
		case word == "lower" && !p.lower && !p.md5:
			p.lower = true
		case word == "md5" && !p.md5:
			p.md5 = true
		default:
			return p, fmt.Errorf("cannot apply %q to %s: write {%[2]s|lower}, {%[2]s|md5} or {%[2]s|lower|md5}", word, p.name)
		}
	}
	return p, nil
}

// separate finds each field's separator, and refuses what could give two rows one key whatever the types.
func (t *Template) separate() error {
	for i := range t.parts {
		p := &t.parts[i]
		if p.lower || p.md5 {
			return fmt.Errorf("changes %s with |lower or |md5, so no row could be loaded from it: write {%[1]s}, or use format: opaque", p.name)
		}
		if i == len(t.parts)-1 {
			break
		}
		if p.suffix == "" || isDigit(p.suffix[0]) {
			return t.ambiguous(i)
		}
		_, size := utf8.DecodeRuneInString(p.suffix)
		p.separator = p.suffix[:size]
	}
	return nil
}

func (t *Template) ambiguous(i int) error {
	return fmt.Errorf(`does not show where {%s} ends and {%s} begins, so two rows could share a key: put ":" straight after {%[1]s}`,
		t.parts[i].name, t.parts[i+1].name)
}

func (t *Template) String() string { return t.text }

// Fields returns the columns that the template names, in order of appearance.
func (t *Template) Fields() []string {
	names := make([]string, len(t.parts))
	for i := range t.parts {
		names[i] = t.parts[i].name
	}
	return names
}

// Prefix returns the fixed text before the first field. It is never empty.
func (t *Template) Prefix() string { return t.prefix }
