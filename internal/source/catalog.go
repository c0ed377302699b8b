package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// ShowTable returns a table's CREATE statement, never one older than a DDL whose event
// has arrived. It is empty if there is no such table, and if the user may not see it.
func (s *Source) ShowTable(ctx context.Context, name schema.TableName) (definition string, denied bool, err error) {
	query := "SHOW CREATE TABLE " + name.SQL()
	rows, err := texts(ctx, s.control, query)
	if isDenied(err) { // the connection may be older than the grant
		rows, err = texts(ctx, s.fresh, query)
	}
	switch {
	case isDenied(err), IsMissing(err):
		return "", isDenied(err), nil
	case err != nil:
		return "", false, fmt.Errorf("read the definition of %s: %w", name, err)
	case len(rows) != 1 || len(rows[0]) != 2: // a view's answer has more columns
		return "", false, nil
	}
	return rows[0][1], false, nil
}

// LogsCascades reports whether the server now writes the rows of foreign-key cascades to its binlog.
func (s *Source) LogsCascades(ctx context.Context) (bool, error) {
	rows, err := texts(ctx, s.control, "SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'")
	return len(rows) == 1 && rows[0][1] == "OFF", err
}

// Program is a view, a routine or a trigger. A trigger goes by the name of its table.
type Program struct {
	Name schema.TableName
	Text string // empty if the user may not see it
}

// Programs holds the programs that the user sees.
type Programs struct {
	Views, Routines, Triggers []Program

	DefaultDB string // where the user's queries look for a bare name
	Complete  bool   // these are all on the server, each with its text
}

// Programs lists them, except those of sys, which are many and touch only sys.
func (s *Source) Programs(ctx context.Context) (Programs, error) {
	// A connection keeps the global privileges that it began with, while SHOW GRANTS gives today's.
	conn, err := s.fresh.Conn(ctx)
	if err != nil {
		return Programs{}, err
	}
	defer conn.Close()

	var p Programs
	if err := conn.QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), '')").Scan(&p.DefaultDB); err != nil {
		return Programs{}, err
	}
	grants, err := texts(ctx, conn, "SHOW GRANTS")
	if err != nil {
		return Programs{}, err
	}
	p.Complete = showAllPrograms(grants)
	for list, query := range map[*[]Program]string{
		&p.Views:    "SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema <> 'sys'",
		&p.Routines: "SELECT routine_schema, routine_name, routine_definition FROM information_schema.routines WHERE routine_schema <> 'sys'",
		&p.Triggers: "SELECT trigger_schema, event_object_table, action_statement FROM information_schema.triggers WHERE trigger_schema <> 'sys'",
	} {
		rows, err := texts(ctx, conn, query)
		if err != nil {
			return Programs{}, err
		}
		for _, row := range rows {
			*list = append(*list, Program{Name: schema.TableName{DB: row[0], Name: row[1]}, Text: row[2]})
		}
	}
	return p, nil
}

func showAllPrograms(grants [][]string) bool {
	var global []string
	for _, row := range grants {
		if strings.HasPrefix(row[0], "REVOKE") {
			return false
		}
		if privileges, _, ok := strings.Cut(strings.TrimPrefix(row[0], "GRANT "), " ON *.* TO "); ok {
			global = append(global, strings.Split(privileges, ", ")...)
		}
	}
	has := func(privilege string) bool { return slices.Contains(global, privilege) }
	return has("ALL PRIVILEGES") || has("SELECT") && has("SHOW VIEW") && has("TRIGGER")
}
