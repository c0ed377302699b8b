package sqltext

import (
	"cmp"
	"slices"
)

// Name is a table's or a routine's name as it was written. DB is empty for a bare one.
type Name struct{ DB, Name string }

// Uses is what the result of a SELECT, a view or a routine can depend on. The lists err on
// the long side, so ask the server which of their names exist.
type Uses struct {
	Tables []Name // whatever stands where a table can
	Calls  []Call
	Common []Name // what a WITH defines, somewhere in the text

	// Volatile is the first thing that can change while no table does, such as NOW(). It is empty if there is none.
	Volatile string
}

// Call is a name that is followed by arguments, or that follows CALL.
type Call struct {
	Name
	Quoted bool // as a server writes a stored function in a view
}

var (
	// These need no parentheses.
	volatileWords = []string{
		"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP",
		"UTC_DATE", "UTC_TIME", "UTC_TIMESTAMP",
	}
	volatileFunctions = []string{
		"NOW", "SYSDATE", "CURDATE", "CURTIME", "RAND", "RANDOM_BYTES", "UUID", "UUID_SHORT", "UUID_V4", "UUID_V7", "SYS_GUID",
		"CONNECTION_ID", "LAST_INSERT_ID", "ROW_COUNT", "FOUND_ROWS", "USER", "SESSION_USER", "SYSTEM_USER", "CURRENT_ROLE",
		"GET_LOCK", "IS_FREE_LOCK", "IS_USED_LOCK", "RELEASE_LOCK", "LOAD_FILE", "LASTVAL",
	}
)

// level is what is known inside one pair of parentheses.
type level struct {
	selects    bool // so a FROM begins tables, unlike that of EXTRACT(YEAR FROM d)
	inTables   bool // so a comma is followed by one
	wantsTable bool
}

type tokens []Token

func (all tokens) at(i int) Token {
	if i < 0 || i >= len(all) {
		return Token{}
	}
	return all[i]
}

// FindUses reads a SELECT, or the CREATE statement of a view or a routine.
func FindUses(text string, dialect Dialect) Uses {
	var all tokens
	for lexer := (Lexer{Dialect: dialect, Rest: text}); lexer.Rest != ""; {
		all = append(all, lexer.Next())
	}
	if all.at(0).keyword() == "CREATE" { // its head has the @ of a definer
		all = all[max(0, slices.IndexFunc(all, func(t Token) bool { return slices.Contains([]string{"VIEW", "FUNCTION", "PROCEDURE"}, t.keyword()) })):]
	}
	var uses Uses
	levels := []level{{}}
	for i := 0; i < len(all); i++ {
		t, before, l := all[i], all.at(i-1).keyword(), &levels[len(levels)-1]
		keyword, name := t.keyword(), Name{Name: t.Text}
		if all.qualifies(i) && !l.begins(keyword, before) {
			i += 2
			keyword, name = "", Name{DB: t.Text, Name: all[i].Text}
		} else if t.IsName() && before == "." && !t.Spaced && !all.at(i-2).IsDigits() { // a reserved word may follow a dot
			keyword = ""
		}
		called := all.at(i+1).keyword() == "("
		switch {
		case keyword == "(":
			inner := level{inTables: l.wantsTable, wantsTable: l.wantsTable}
			l.wantsTable = false
			levels = append(levels, inner)
		case keyword == ")":
			levels = levels[:max(1, len(levels)-1)]
		case keyword == "@":
			uses.Volatile = cmp.Or(uses.Volatile, "a variable")
		case l.follow(keyword, before), !t.IsName():
		case l.wantsTable:
			uses.Tables, l.wantsTable = append(uses.Tables, name), false
		case (before == "WITH" || before == "RECURSIVE" || before == ",") && all.defines(i):
			uses.Common = append(uses.Common, name)
		case slices.Contains(volatileWords, keyword),
			called && slices.Contains(volatileFunctions, keyword),
			called && keyword == "UNIX_TIMESTAMP" && all.at(i+2).keyword() == ")":
			uses.Volatile = cmp.Or(uses.Volatile, keyword+"()")
		case before == "CALL", called:
			uses.Calls = append(uses.Calls, Call{name, all[i].Kind == Quoted && !all.at(i+1).Spaced})
		}
	}
	return uses
}

// begins reports whether a table follows the keyword. An index hint has FOR JOIN.
func (l *level) begins(keyword, before string) bool {
	switch keyword {
	case "FROM":
		return l.selects
	case "JOIN", "STRAIGHT_JOIN", ",":
		return l.inTables && before != "FOR"
	}
	return keyword == "TABLE"
}

// follow moves on by a keyword, and reports whether it was one that shapes a statement.
func (l *level) follow(keyword, before string) bool {
	if l.begins(keyword, before) {
		l.inTables, l.wantsTable = true, true
		return true
	}
	switch keyword {
	case "SELECT":
		*l = level{selects: true}
	case ";", "UNION", "VALUES":
		*l = level{}
	case "WITH":
		l.wantsTable, l.inTables = false, false
	case "WHERE", "HAVING", "LIMIT", "GROUP", "ORDER":
		l.inTables = l.inTables && before == "FOR"
	case "OJ":
		return before == "{"
	case "LATERAL":
		return l.wantsTable
	case "DUAL", "JSON_TABLE":
		l.wantsTable = false
	default:
		return false
	}
	return true
}

// qualifies reports whether token i is a name with a dot and another name after it, and no part of 1.5 or of SELECT .5.
func (all tokens) qualifies(i int) bool {
	t, dot, next := all[i], all.at(i+1), all.at(i+2)
	if !t.IsName() || dot.keyword() != "." || !next.IsName() || t.IsDigits() || t.keyword() == "SELECT" {
		return false
	}
	return !dot.Spaced || next.Kind == Quoted || next.Text[0] > '9'
}

// defines reports whether token i is followed by AS (, or by a list of columns and then that.
func (all tokens) defines(i int) bool {
	if i++; all.at(i).keyword() == "(" {
		for i++; all.at(i).IsName() || all.at(i).keyword() == ","; {
			i++
		}
		i++
	}
	return all.at(i).keyword() == "AS" && all.at(i+1).keyword() == "("
}
