// Package sqltext reads SQL as tokens, for what can be told without a parser.
package sqltext

import "strings"

// Dialect holds what decides where a statement's tokens begin and end.
type Dialect struct {
	MariaDB     bool
	ANSIQuotes  bool
	NoBackslash bool
	Brackets    bool // MariaDB's MSSQL mode quotes names in [ ]
}

// Kind tells tokens apart.
type Kind byte

// The kinds.
const (
	End     Kind = iota
	Word         // a keyword, a bare name or digits
	Quoted       // a quoted name; its text is the name
	Literal      // a string; its text is with the quotes
	Symbol       // any other byte
)

// Token is a piece of a statement.
type Token struct {
	Kind   Kind
	Text   string
	Spaced bool // space or a comment came before it
}

// IsName reports whether the token could be a name.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// IsDigits reports whether the token is a whole number, or a part of another number.
func (t Token) IsDigits() bool { return t.Kind == Word && strings.Trim(t.Text, "0123456789") == "" }

// Is reports whether the token is one of the keywords or symbols.
func (t Token) Is(texts ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && Index(texts, t.Text) >= 0
}

// keyword returns a bare word in upper case, or a symbol, and is empty for any other token.
func (t Token) keyword() string {
	if t.Kind != Word && t.Kind != Symbol {
		return ""
	}
	return strings.ToUpper(t.Text)
}

// Lexer reads tokens in constant memory. A copy of one reads on independently.
type Lexer struct {
	Dialect
	Rest       string
	executable bool // inside /*! */
}

// Next returns the next token.
func (l *Lexer) Next() Token {
	before := len(l.Rest)
	for l.skipBlank() {
	}
	t := Token{Spaced: len(l.Rest) < before}
	if l.Rest == "" {
		return t
	}
	size := 1
	switch c := l.Rest[0]; {
	case c == '`', c == '"' && l.ANSIQuotes, c == '[' && l.Brackets:
		closer := strings.Replace(l.Rest[:1], "[", "]", 1)
		size = quotedSize(l.Rest, closer[0], false)
		t.Kind, t.Text = Quoted, strings.ReplaceAll(strings.TrimSuffix(l.Rest[1:size], closer), closer+closer, closer)
	case c == '\'', c == '"':
		size = quotedSize(l.Rest, c, !l.NoBackslash)
		t.Kind, t.Text = Literal, l.Rest[:size]
	case isWordByte(c):
		for size < len(l.Rest) && isWordByte(l.Rest[size]) {
			size++
		}
		t.Kind, t.Text = Word, l.Rest[:size]
	default:
		t.Kind, t.Text = Symbol, l.Rest[:size]
	}
	l.Rest = l.Rest[size:]
	return t
}

// skipBlank passes one space or comment. A server blanks the mark of a version
// comment that it did not run, so any that is still marked in the log was run.
func (l *Lexer) skipBlank() bool {
	switch r := l.Rest; {
	case r == "":
		return false
	case r[0] <= ' ':
		l.Rest = r[1:]
	case r[0] == '#', strings.HasPrefix(r, "--") && (len(r) == 2 || r[2] <= ' '):
		_, l.Rest, _ = strings.Cut(r, "\n")
	case strings.HasPrefix(r, "/*!"), l.MariaDB && strings.HasPrefix(r, "/*M!"):
		_, l.Rest, _ = strings.Cut(r, "!")
		if digits := len(l.Rest) - len(strings.TrimLeft(l.Rest, "0123456789")); digits >= 5 {
			l.Rest = l.Rest[min(digits, 6):]
		}
		l.executable = true
	case strings.HasPrefix(r, "/*"):
		_, l.Rest, _ = strings.Cut(r[2:], "*/")
	case l.executable && strings.HasPrefix(r, "*/"):
		l.Rest, l.executable = r[2:], false
	default:
		return false
	}
	return true
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func quotedSize(text string, closer byte, escapes bool) int {
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && escapes, text[i] == closer && i+1 < len(text) && text[i+1] == closer:
			i++
		case text[i] == closer:
			return i + 1
		}
	}
	return len(text)
}
