package impact

import (
	"iter"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// objects holds the words that say what a DDL statement is about. All but the first
// few change no table; they are here so that no later word is taken for the object.
var objects = []string{
	"TABLE", "TABLES", "INDEX", "DATABASE", "SCHEMA", "VIEW", "FUNCTION", "PROCEDURE", "PACKAGE", "TRIGGER", "SEQUENCE",
	"EVENT", "USER", "ROLE", "SERVER", "TABLESPACE", "LOGFILE", "INSTANCE", "RESOURCE", "REFERENCE", "LIBRARY",
}

// ddl is the head of a CREATE, ALTER, DROP or RENAME.
type ddl struct {
	verb                                            string
	orReplace, temporary, ignore, unique, condition bool
}

// define judges DDL. The scanner is past the verb.
func (j *judgement) define(verb string, s scanner) {
	head, whole := ddl{verb: verb}, s
	for ; s.Kind != end && !s.Is(objects...); s.next() {
		if s.accept("DEFINER", "=") {
			// Any of user, user@host, CURRENT_USER() and a role; a bare one may be spelled like an object.
			for s.next(); s.accept("@") || s.accept("."); {
				s.next()
			}
			if s.Is(objects...) {
				break
			}
		}
		head.orReplace = head.orReplace || s.Is("REPLACE")
		head.temporary = head.temporary || s.Is("TEMPORARY")
		head.ignore = head.ignore || s.Is("IGNORE")
		head.unique = head.unique || s.Is("UNIQUE")
	}
	object := s.next()
	if object.Is("PACKAGE") {
		s.skip("BODY")
	}
	head.condition = s.accept("IF", "NOT", "EXISTS") || s.accept("IF", "EXISTS")

	switch {
	case object.Is("TABLE", "TABLES", "SEQUENCE"):
		j.defineTable(head, s)
	case object.Is("INDEX"):
		j.defineIndex(head, s)
	case object.Is("DATABASE", "SCHEMA"):
		if verb == "DROP" || head.orReplace {
			j.reload = true
			j.touchDatabase("DROP DATABASE "+s.Text, s.Text, j.statement.Stale)
			j.touchReaders("DROP DATABASE "+s.Text, schema.TableName{DB: s.Text}, true)
		}
	case object.Is("VIEW", "FUNCTION", "PROCEDURE", "PACKAGE"):
		j.reload = true
		names := slices.Values([]schema.TableName{new(s).tableName(j.statement.DB)})
		if verb == "DROP" {
			names = j.names(s)
		}
		for name := range names {
			reason := verb + " " + strings.ToUpper(object.Text) + " " + name.String()
			if object.Is("VIEW") {
				j.touch(reason, j.watching(name)...)
			}
			j.touchReaders(reason, name, verb != "CREATE" || head.orReplace)
		}
	case object.Is("TRIGGER", "USER", "ROLE"):
		j.reload = true
	case object.Kind == end:
		for name := range whole.mentions(j.statement.DB) {
			j.replace(verb, name)
		}
	}
}

// names yields the tables of a list such as "a, b.c" or "a TO b, c WAIT 1 TO d".
func (j *judgement) names(s scanner) iter.Seq[schema.TableName] {
	return func(yield func(schema.TableName) bool) {
		for s := s; yield(s.tableName(j.statement.DB)) && s.seek(",", "TO"); {
			s.next()
		}
	}
}

func (j *judgement) defineTable(head ddl, s scanner) {
	if head.verb == "CREATE" && j.mariaDB && selects(s) {
		j.write(s) // unlike MySQL, it lets the SELECT call a function that writes
	}
	switch {
	case head.temporary:
	case head.verb == "ALTER":
		name := s.tableName(j.statement.DB)
		j.alter(name, j.readAlteration(name, s, head.ignore))
	case head.verb == "CREATE":
		name := s.tableName(j.statement.DB)
		if existed := !j.statement.Stale && j.tables[j.fold(name)] != nil; !head.condition || !existed {
			j.replace(head.verb, name)
		}
	default:
		for name := range j.names(s) {
			j.replace(head.verb, name)
			if head.verb == "RENAME" {
				j.renamed(name)
			}
		}
	}
}

// selects reports whether a CREATE TABLE is filled by a query.
func selects(s scanner) bool {
	for ; s.Kind != end; s.next() {
		if ahead := s; s.Is("SELECT") || ahead.next().Is("VALUES") && ahead.Is("(") {
			return true
		}
	}
	return false
}

// replace judges a table that appears, vanishes or has all its rows replaced.
func (j *judgement) replace(verb string, name schema.TableName) {
	reason := verb + " TABLE " + name.String()
	j.touch(reason, j.watching(name)...)
	j.reload = j.reload || j.isKnown(name)
	j.unlink(reason, name)
}

// renamed judges either name of a renaming, which takes triggers along and may be a view's.
func (j *judgement) renamed(name schema.TableName) {
	j.reload = true
	_, isView := j.programs.views[lower(name)]
	viewsListed := len(j.cachesWith(func(p schema.TablePattern) bool { return p.MatchDB(name.DB, j.foldCase) })) > 0
	j.touchReaders("RENAME TABLE "+name.String(), name, isView || !viewsListed)
}

// unlink judges a statement that may have taken a foreign key away from a table, or from under it. If the
// catalog was read later, the events before the statement were judged without that key.
func (j *judgement) unlink(reason string, name schema.TableName) {
	if j.statement.Stale {
		j.touch(reason, j.watching(name)...)
		j.touchBelow(reason, name)
	}
}

// isKnown reports whether the catalog holds, or would hold, anything about a table.
func (j *judgement) isKnown(name schema.TableName) bool {
	return len(j.watching(name)) > 0 || len(j.children[j.fold(name)]) > 0 || len(j.programs.triggers[lower(name)]) > 0
}

// touchReaders resyncs the caches whose queries read a view or a routine, or with an empty name anything in a
// database. If it existed before, it may also lie behind any view whose text is hidden.
func (j *judgement) touchReaders(reason string, name schema.TableName, existed bool) {
	for _, each := range j.caches {
		if reads, hidden := j.programs.readBy(each); reads[lower(name)] || hidden && existed {
			j.touch(reason, each)
		}
	}
}
