package impact

import (
	"iter"
	"strings"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

type dialect sqltext.Dialect

const (
	end     = sqltext.End
	word    = sqltext.Word
	quoted  = sqltext.Quoted
	literal = sqltext.Literal
	symbol  = sqltext.Symbol
)

type token struct {
	kind   sqltext.Kind
	text   string
	spaced bool // space or a comment came before it
}

func (t token) isName() bool { return t.kind == word || t.kind == quoted }

func (t token) isNumber() bool { return t.kind == word && strings.Trim(t.text, "0123456789") == "" }

// is reports whether the token is one of the keywords or symbols.
func (t token) is(texts ...string) bool {
	if t.kind != word && t.kind != symbol {
		return false
	}
	for _, text := range texts {
		if strings.EqualFold(t.text, text) {
			return true
		}
	}
	return false
}

// scanner reads tokens in constant memory. It is there because the parser has
// no answer for what it rejects, and holds the whole of what it accepts. A copy
// of a scanner reads on independently.
type scanner struct {
	token // the current one
	lexer sqltext.Lexer
}

func (d dialect) scan(text string) scanner {
	s := scanner{lexer: sqltext.Lexer{Dialect: sqltext.Dialect(d), Rest: text}}
	s.next()
	return s
}

// next returns the current token and moves to the one after it.
func (s *scanner) next() token {
	current, next := s.token, s.lexer.Next()
	s.token = token{next.Kind, next.Text, next.Spaced}
	return current
}

// accept passes a run of keywords or symbols if all of it comes next.
func (s *scanner) accept(run ...string) bool {
	ahead := *s
	for _, text := range run {
		if !ahead.next().is(text) {
			return false
		}
	}
	*s = ahead
	return true
}

// skip passes any of the keywords, in any order.
func (s *scanner) skip(keywords ...string) {
	for s.is(keywords...) {
		s.next()
	}
}

// seek moves to the first of the keywords that is outside parentheses, or to the end.
func (s *scanner) seek(keywords ...string) bool {
	for depth := 0; s.kind != end; s.next() {
		switch {
		case depth == 0 && s.is(keywords...):
			return true
		case s.is("("):
			depth++
		case s.is(")"):
			depth--
		}
	}
	return false
}

// tableName reads name, .name or db.name.
func (s *scanner) tableName(db string) schema.TableName {
	s.accept(".")
	name := s.next().text
	if s.accept(".") {
		return schema.TableName{DB: name, Name: s.next().text}
	}
	return schema.TableName{DB: db, Name: name}
}

// mentions yields everything in the rest of the text that could name a table, a view or a routine.
func (s scanner) mentions(db string) iter.Seq[schema.TableName] {
	return func(yield func(schema.TableName) bool) {
		var qualifier, dot token
		for s := s; s.kind != end; qualifier, dot = dot, s.next() {
			if !s.isName() || s.isNumber() {
				continue
			}
			qualified := dot.is(".") && qualifier.isName()
			if qualified && !yield(schema.TableName{DB: qualifier.text, Name: s.text}) {
				return
			}
			// In "FROM .users" the word before the dot is no database.
			if (!qualified || dot.spaced) && !yield(schema.TableName{DB: db, Name: s.text}) {
				return
			}
		}
	}
}
