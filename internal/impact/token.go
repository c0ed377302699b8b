package impact

import (
	"iter"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// dialect holds what decides where a statement's tokens begin and end.
type dialect struct {
	mariaDB     bool
	ansiQuotes  bool
	noBackslash bool
	brackets    bool // MariaDB's MSSQL mode quotes names in [ ]
}

type tokenKind byte

const (
	end     tokenKind = iota
	word              // a keyword, a bare name or digits
	quoted            // a quoted name; its text is the name
	literal           // a string; its text is with the quotes
	symbol            // any other byte
)

type token struct {
	kind   tokenKind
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
	dialect
	token      // the current one
	rest       string
	executable bool // inside /*! */
}

func (d dialect) scan(text string) scanner {
	s := scanner{dialect: d, rest: text}
	s.next()
	return s
}

// next returns the current token and moves to the one after it.
func (s *scanner) next() token {
	current, before := s.token, len(s.rest)
	for s.skipBlank() {
	}
	s.token = token{spaced: len(s.rest) < before}
	if s.rest == "" {
		return current
	}
	size := 1
	switch c := s.rest[0]; {
	case c == '`', c == '"' && s.ansiQuotes, c == '[' && s.brackets:
		closer := strings.Replace(s.rest[:1], "[", "]", 1)
		size = quotedSize(s.rest, closer[0], false)
		s.kind, s.text = quoted, strings.ReplaceAll(strings.TrimSuffix(s.rest[1:size], closer), closer+closer, closer)
	case c == '\'', c == '"':
		size = quotedSize(s.rest, c, !s.noBackslash)
		s.kind, s.text = literal, s.rest[:size]
	case isWordByte(c):
		for size < len(s.rest) && isWordByte(s.rest[size]) {
			size++
		}
		s.kind, s.text = word, s.rest[:size]
	default:
		s.kind, s.text = symbol, s.rest[:size]
	}
	s.rest = s.rest[size:]
	return current
}

// skipBlank passes one space or comment. A server blanks the mark of a version
// comment that it did not run, so any that is still marked in the log was run.
func (s *scanner) skipBlank() bool {
	switch r := s.rest; {
	case r == "":
		return false
	case r[0] <= ' ':
		s.rest = r[1:]
	case r[0] == '#', strings.HasPrefix(r, "--") && (len(r) == 2 || r[2] <= ' '):
		_, s.rest, _ = strings.Cut(r, "\n")
	case strings.HasPrefix(r, "/*!"), s.mariaDB && strings.HasPrefix(r, "/*M!"):
		_, s.rest, _ = strings.Cut(r, "!")
		if digits := len(s.rest) - len(strings.TrimLeft(s.rest, "0123456789")); digits >= 5 {
			s.rest = s.rest[min(digits, 6):]
		}
		s.executable = true
	case strings.HasPrefix(r, "/*"):
		_, s.rest, _ = strings.Cut(r[2:], "*/")
	case s.executable && strings.HasPrefix(r, "*/"):
		s.rest, s.executable = r[2:], false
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
