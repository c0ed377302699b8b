package impact

import (
	"maps"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// Statement is a Query event other than transaction control.
type Statement struct {
	DB, Text   string
	StatusVars []byte
	// Stale says that it was logged before the catalog was read, so the catalog
	// may already lack what it, or a later statement, dropped.
	Stale bool
}

// Effect is what a statement does to the caches.
type Effect struct {
	Caches []string // to resync, sorted
	Reason string   // short, and free of literals; empty without Caches
	Reload bool     // the catalog must be read again
}

// Statement decides what a statement does. Time and memory are at most linear in its length.
func (c *Catalog) Statement(s Statement) Effect {
	j := judgement{Catalog: c, statement: s, session: readSession(s.StatusVars), resync: map[string]bool{}}
	readings := j.session.readings(s.Text)
	if len(readings) == 0 {
		j.reload = true
		j.touch("a statement in an unknown character set", c.caches...)
	}
	for _, text := range readings {
		j.judge(j.session.dialect(c.mariaDB).scan(text))
	}
	return Effect{Caches: slices.Sorted(maps.Keys(j.resync)), Reason: j.reason, Reload: j.reload}
}

// judgement gathers the effect of one statement.
type judgement struct {
	*Catalog
	statement Statement
	session   session

	resync map[string]bool
	reason string // the first
	reload bool
}

// judge sorts a statement by its first words, which hold for syntax that the parser does not know.
func (j *judgement) judge(s scanner) {
	for s.accept("SET", "STATEMENT") && s.seek("FOR") {
		s.next()
	}
	whole := s
	switch verb := s.next(); {
	case verb.Kind == end, verb.Is("OPTIMIZE", "INSTALL", "UNINSTALL"):
	case verb.Is("GRANT", "REVOKE", "FLUSH"), verb.Is("SET") && s.Is("PASSWORD", "DEFAULT"):
		j.reload = !verb.Is("FLUSH") || s.seek("PRIVILEGES") // what the user sees may change
	case verb.Is("ANALYZE") && s.Is("TABLE", "TABLES", "LOCAL", "NO_WRITE_TO_BINLOG"):
	case verb.Is("TRUNCATE", "REPAIR"):
		s.skip("LOCAL", "NO_WRITE_TO_BINLOG", "TABLE")
		if verb.Is("REPAIR") {
			s.skip("TABLES")
		}
		for name := range j.names(s) {
			j.touch(strings.ToUpper(verb.Text)+" TABLE "+name.String(), j.watching(name)...)
		}
	case verb.Is("CREATE", "ALTER", "DROP", "RENAME"):
		j.define(strings.ToUpper(verb.Text), s)
	default:
		j.write(whole)
	}
}

func (j *judgement) touch(reason string, caches ...*cache) {
	for _, each := range caches {
		j.touchNamed(reason, each.Name)
	}
}

func (j *judgement) touchNamed(reason, cache string) {
	j.resync[cache] = true
	if j.reason == "" {
		j.reason = reason
	}
}

// touchBelow resyncs the caches that a table cascades into.
func (j *judgement) touchBelow(reason string, parent schema.TableName) {
	for _, each := range j.Cascades(parent) {
		j.touchNamed(reason, each.Cache)
	}
}

// touchDatabase resyncs the caches of a database's tables, and with below those that they cascade into.
func (j *judgement) touchDatabase(reason, db string, below bool) {
	j.touch(reason, j.cachesWith(func(p schema.TablePattern) bool { return p.MatchDB(db, j.foldCase) })...)
	if !below {
		return
	}
	anyTable := j.fold(schema.TableName{DB: db})
	j.touchBelow(reason, anyTable)
	for parent := range j.children {
		if parent.DB == anyTable.DB {
			j.touchBelow(reason, parent)
		}
	}
}
