package sqltext

import (
	"errors"
	"slices"
	"strings"
)

// Query is a statement with :name parameters. They are never found inside a string, a quoted name or a comment.
type Query struct {
	Parameters []Parameter // in order of appearance
	between    []string    // the text around them
}

// Parameter is one place at which a query takes a value.
type Parameter struct {
	Name  string
	Count bool // it follows LIMIT or OFFSET, where only a bare number may stand
}

// ParseQuery finds the parameters of one statement, written for a session without ANSI_QUOTES.
func ParseQuery(text string) (*Query, error) {
	q := &Query{}
	lexer := Lexer{Dialect: Dialect{MariaDB: true}, Rest: text}
	offset := func() int { return len(text) - len(lexer.Rest) }
	start, counting := 0, false
	for t := lexer.Next(); t.Kind != End; t = lexer.Next() {
		ahead := lexer
		switch next := ahead.Next(); {
		case t.keyword() == "?":
			return nil, errors.New("has a ?: name each parameter, as in :id")
		case t.keyword() == ";" && next.Kind != End:
			return nil, errors.New("has several statements: keep one SELECT")
		case t.keyword() == ";":
			q.between = append(q.between, text[start:offset()-1])
			return q, nil
		case t.keyword() != ":" || !next.IsName() || next.Spaced:
			counting = t.keyword() == "LIMIT" || t.keyword() == "OFFSET" || counting && (t.IsDigits() || t.keyword() == ",")
		case lexer.executable:
			return nil, errors.New("has a parameter in a /*! comment, which a server may skip: move it out")
		default:
			q.between = append(q.between, text[start:offset()-1])
			q.Parameters = append(q.Parameters, Parameter{Name: next.Text, Count: counting})
			lexer = ahead
			start = offset()
		}
	}
	q.between = append(q.between, text[start:])
	return q, nil
}

// Names returns the parameters' names, each once whatever its case.
func (q *Query) Names() []string {
	var names []string
	for _, p := range q.Parameters {
		if Index(names, p.Name) < 0 {
			names = append(names, p.Name)
		}
	}
	return names
}

// SQL returns the statement, with what placeholder gives for each parameter. It may end in a comment.
func (q *Query) SQL(placeholder func(Parameter) string) string {
	var text strings.Builder
	text.WriteString(q.between[0])
	for i, p := range q.Parameters {
		if !strings.HasSuffix(q.between[i], "-") { // "-- " would begin a comment
			text.WriteByte(' ')
		}
		text.WriteString(placeholder(p) + " " + q.between[i+1])
	}
	return text.String()
}

// Index finds a name as MySQL finds a column, ignoring case. It returns -1 if there is none.
func Index(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
