package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/sqltext"
	"github.com/cachesync/cachesync/schema"
)

// tracer finds the tables that a statement reads, through any views and routines. The statement
// must be one that the server has accepted: a name that is nothing on the server is passed over.
type tracer struct {
	source   *Source
	server   Server
	declared []*schema.Table

	seen     map[string]bool
	read     []*schema.Table // those of declared
	volatile string          // see sqltext.Uses
}

// program is a text that a tracer reads.
type program struct {
	db, text string
	dialect  sqltext.Dialect
	kind     string // "view", "function" or "procedure"; empty for the statement itself
	subject  string // what to call it in an error: "the query, through view v,"
}

// trace returns the tables that a statement reads, and refuses one that is not declared.
func (s *Source) trace(ctx context.Context, subject, statement string, declared []*schema.Table) (*tracer, error) {
	server, err := s.Server(ctx)
	if err != nil {
		return nil, err
	}
	p := program{text: statement, subject: subject}
	if err := s.control.QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), '')").Scan(&p.db); err != nil {
		return nil, err
	}
	t := &tracer{source: s, server: server, declared: declared, seen: map[string]bool{}}
	return t, t.follow(ctx, p)
}

func (t *tracer) follow(ctx context.Context, p program) error {
	p.dialect.MariaDB = t.server.MariaDB
	uses := sqltext.FindUses(p.text, p.dialect)
	t.volatile = cmp.Or(t.volatile, uses.Volatile)
	for _, name := range uses.Tables {
		if err := t.followTable(ctx, p, p.resolve(name), slices.Contains(uses.Common, name)); err != nil {
			return err
		}
	}
	return t.followCalls(ctx, p, uses.Calls)
}

func (p program) resolve(name sqltext.Name) schema.TableName {
	return schema.TableName{DB: cmp.Or(name.DB, p.db), Name: name.Name}
}

func (p program) enter(kind string, name schema.TableName, text string) program {
	return program{db: name.DB, text: text, kind: kind, subject: fmt.Sprintf("%s, through %s %s,", strings.TrimSuffix(p.subject, ","), kind, name)}
}

func (t *tracer) isNew(kind string, name schema.TableName) bool {
	id := kind + name.SQL()
	met := t.seen[id]
	t.seen[id] = true
	return !met
}

// followTable is told whether a WITH defines the name. Elsewhere in the text it may still be a table's.
func (t *tracer) followTable(ctx context.Context, p program, name schema.TableName, common bool) error {
	if name.DB == "" || !t.isNew(fmt.Sprint("table ", common), name) {
		return nil
	}
	for _, table := range t.declared {
		if table.Name == name || t.server.FoldCase && strings.EqualFold(table.Name.SQL(), name.SQL()) {
			t.read = append(t.read, table)
			return nil
		}
	}
	rows, err := texts(ctx, t.source.control, "SHOW CREATE TABLE "+name.SQL())
	switch {
	case IsMissing(err):
		return nil
	case isDenied(err) && t.source.trySelect(ctx, name) == nil:
		return t.hidden(ctx, p, "view", name, "SHOW VIEW ON "+name.SQL())
	case isDenied(err) && common: // without a grant on the database, a name that is nothing is denied too
		return nil
	case err != nil && !isDenied(err):
		return err
	case len(rows) == 1 && len(rows[0]) > 2: // a table's answer has two columns
		return t.follow(ctx, p.enter("view", name, rows[0][1]))
	}
	return unusable("add it there", "%s reads table %s, which is not in depends_on", p.subject, name)
}

func (t *tracer) followCalls(ctx context.Context, p program, calls []sqltext.Call) error {
	if len(calls) == 0 {
		return nil
	}
	names := make([]any, len(calls))
	for i, call := range calls {
		names[i] = call.Name.Name
	}
	routines, err := texts(ctx, t.source.control,
		"SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE FROM information_schema.ROUTINES WHERE ROUTINE_NAME IN ("+repeat("?", ", ", len(names))+")", names...)
	if err != nil {
		return err
	}
	for _, call := range calls {
		name, found := p.resolve(call.Name), false
		for _, routine := range routines {
			if strings.EqualFold(routine[0], name.DB) && strings.EqualFold(routine[1], name.Name) {
				found = true
				if err := t.followRoutine(ctx, p, strings.ToLower(routine[2]), schema.TableName{DB: routine[0], Name: routine[1]}); err != nil {
					return err
				}
			}
		}
		if !found && call.Quoted && p.kind == "view" { // it runs with its definer's grants
			return t.hidden(ctx, p, "function", name, showRoutines)
		}
	}
	return nil
}

// showRoutines is the privilege that every server accepts for reading another's routine.
const showRoutines = "SELECT ON *.*"

func (t *tracer) followRoutine(ctx context.Context, p program, kind string, name schema.TableName) error {
	if !t.isNew("routine "+kind, name) {
		return nil
	}
	rows, err := texts(ctx, t.source.control, "SHOW CREATE "+kind+" "+name.SQL())
	if err != nil && !isDenied(err) {
		return err
	}
	if len(rows) != 1 || rows[0][2] == "" {
		return t.hidden(ctx, p, kind, name, showRoutines)
	}
	routine, modes := p.enter(kind, name, rows[0][2]), strings.Split(rows[0][1], ",")
	routine.dialect = sqltext.Dialect{ANSIQuotes: slices.Contains(modes, "ANSI_QUOTES"), NoBackslash: slices.Contains(modes, "NO_BACKSLASH_ESCAPES")}
	return t.follow(ctx, routine)
}

func (t *tracer) hidden(ctx context.Context, p program, kind string, name schema.TableName, privilege string) error {
	account, err := t.source.Account(ctx)
	if err != nil {
		return err
	}
	if privilege == showRoutines && !t.server.MariaDB {
		privilege = "SHOW_ROUTINE ON *.*"
	}
	logInAgain(t.source.control)
	return unusable(fmt.Sprintf("GRANT %s TO %s;", privilege, account),
		"%s uses %s %s, and %s may not see which tables that reads", p.subject, kind, name, account)
}
