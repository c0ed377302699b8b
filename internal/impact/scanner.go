package impact

import (
	"iter"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

type dialect sqltext.Dialect

const (
	end     = sqltext.End
	quoted  = sqltext.Quoted
	literal = sqltext.Literal
)

// scanner reads tokens in constant memory. It is there because the parser has
// no answer for what it rejects, and holds the whole of what it accepts. A copy
// of a scanner reads on independently.
type scanner struct {
	sqltext.Token // the current one
	lexer         sqltext.Lexer
}

func (d dialect) scan(text string) scanner {
	s := scanner{lexer: sqltext.Lexer{Dialect: sqltext.Dialect(d), Rest: text}}
	s.next()
	return s
}

// next returns the current token and moves to the one after it.
func (s *scanner) next() sqltext.Token {
	current := s.Token
	s.Token = s.lexer.Next()
	return current
}

// accept passes a run of keywords or symbols if all of it comes next.
func (s *scanner) accept(run ...string) bool {
	ahead := *s
	for _, text := range run {
		if !ahead.next().Is(text) {
			return false
		}
	}
	*s = ahead
	return true
}

// skip passes any of the keywords, in any order.
func (s *scanner) skip(keywords ...string) {
	for s.Is(keywords...) {
		s.next()
	}
}

// seek moves to the first of the keywords that is outside parentheses, or to the end.
func (s *scanner) seek(keywords ...string) bool {
	for depth := 0; s.Kind != end; s.next() {
		switch {
		case depth == 0 && s.Is(keywords...):
			return true
		case s.Is("("):
			depth++
		case s.Is(")"):
			depth--
		}
	}
	return false
}

// tableName reads name, .name or db.name.
func (s *scanner) tableName(db string) schema.TableName {
	s.accept(".")
	name := s.next().Text
	if s.accept(".") {
		return schema.TableName{DB: name, Name: s.next().Text}
	}
	return schema.TableName{DB: db, Name: name}
}

// mentions yields everything in the rest of the text that could name a table, a view or a routine.
func (s scanner) mentions(db string) iter.Seq[schema.TableName] {
	return func(yield func(schema.TableName) bool) {
		var qualifier, dot sqltext.Token
		for s := s; s.Kind != end; qualifier, dot = dot, s.next() {
			if !s.IsName() || s.IsDigits() {
				continue
			}
			qualified := dot.Is(".") && qualifier.IsName()
			if qualified && !yield(schema.TableName{DB: qualifier.Text, Name: s.Text}) {
				return
			}
			// In "FROM .users" the word before the dot is no database.
			if (!qualified || dot.Spaced) && !yield(schema.TableName{DB: db, Name: s.Text}) {
				return
			}
		}
	}
}
