package impact

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/cachesync/cachesync/schema"
)

// maxNames bounds the distinct names followed from one statement. Past it, the worst is assumed.
const maxNames = 10_000

// target is a table that a statement writes, and how.
type target struct {
	name     schema.TableName
	inserts  bool
	deletes  bool
	assigned []string // the columns that it updates, in lower case
	anyhow   bool     // it may do anything
}

// write judges statement-format DML, and anything unknown.
func (j *judgement) write(s scanner) {
	const reason = "a write in statement format"
	targets, understood := readTargets(parse("", s), j.statement.DB)
	for _, each := range targets {
		j.writeTable(each)
	}
	if len(targets) > 0 && !slices.ContainsFunc(targets, func(t target) bool { return !j.isBookkeeping(t.name.DB) }) {
		return
	}

	// A stale catalog may lack a trigger that was there.
	if j.programs.complete && !j.statement.Stale {
		r := reach{programs: &j.programs, written: map[schema.TableName]bool{}}
		for _, each := range targets {
			r.enter(each.name, true)
		}
		for name := range s.mentions(j.statement.DB) {
			r.visit(name, !understood)
		}
		if len(r.written) <= maxNames {
			for name, written := range r.written {
				if written {
					j.writeTable(target{name: name, anyhow: true})
				}
			}
			return
		}
	}
	if j.session.databases == nil {
		j.touch(reason, j.caches...)
	}
	for _, db := range j.session.databases {
		j.touchDatabase(reason, db, true)
	}
}

func (j *judgement) writeTable(t target) {
	reason := "a write to " + t.name.String() + " in statement format"
	var updated []string
	if len(t.assigned) > 0 {
		updated = j.table(t.name).updated(t.assigned)
	}
	for _, each := range j.watching(t.name) {
		if t.anyhow || t.inserts || t.deletes || each.usesAny(updated) {
			j.touch(reason, each)
		}
	}
	if !t.anyhow && j.session.flags&flagNoForeignKeyChecks != 0 {
		return
	}
	for _, each := range j.Cascades(t.name) {
		byUpdate := each.OnUpdate && len(updated) > 0 && (len(each.Referenced) == 0 || overlap(each.Referenced, updated))
		if t.anyhow || t.deletes && each.OnDelete || byUpdate {
			j.touchNamed(reason, each.Cache)
		}
	}
}

// readTargets returns the tables that a statement names as written, if it is understood.
func readTargets(node ast.StmtNode, db string) (targets []target, understood bool) {
	switch n := node.(type) {
	case *ast.SelectStmt, *ast.DoStmt:
	case *ast.LoadDataStmt:
		targets = []target{{name: resolve(n.Table, db), inserts: true, anyhow: n.OnDuplicate == ast.OnDuplicateKeyHandlingReplace}}
	case *ast.InsertStmt:
		for _, each := range sources(n.Table.TableRefs, db) {
			// The server may carry out a REPLACE as an update.
			targets = append(targets, target{name: each.name, inserts: true, anyhow: n.IsReplace, assigned: each.assigned(n.OnDuplicate)})
		}
	case *ast.UpdateStmt:
		for _, each := range sources(n.TableRefs.TableRefs, db) {
			if assigned := each.assigned(n.List); len(assigned) > 0 {
				targets = append(targets, target{name: each.name, assigned: assigned})
			}
		}
	case *ast.DeleteStmt:
		for _, each := range sources(n.TableRefs.TableRefs, db) {
			if n.Tables == nil || slices.ContainsFunc(n.Tables.Tables, func(t *ast.TableName) bool { return t.Name.L == each.alias }) {
				targets = append(targets, target{name: each.name, deletes: true})
			}
		}
	default:
		return nil, false
	}
	return targets, true
}

// joined is a table in a FROM clause.
type joined struct {
	name  schema.TableName
	alias string // in lower case
}

func sources(node ast.ResultSetNode, db string) []joined {
	switch n := node.(type) {
	case *ast.Join:
		return append(sources(n.Left, db), sources(n.Right, db)...)
	case *ast.TableSource:
		tables := sources(n.Source, db)
		if len(tables) == 1 && n.AsName.L != "" {
			tables[0].alias = n.AsName.L
		}
		return tables
	case *ast.TableName:
		return []joined{{name: resolve(n, db), alias: strings.ToLower(n.Name.O)}}
	default:
		return nil
	}
}

// assigned returns the columns of a SET list that may be this table's.
func (t joined) assigned(list []*ast.Assignment) (columns []string) {
	for _, each := range list {
		if each.Column.Table.L == "" || each.Column.Table.L == t.alias {
			columns = append(columns, each.Column.Name.L)
		}
	}
	return columns
}
