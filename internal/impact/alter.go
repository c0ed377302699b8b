package impact

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/cachesync/cachesync/schema"
)

// primaryKey is the name of that index.
const primaryKey = "primary"

// alteration is what an ALTER TABLE does. Names of columns and indexes are in lower case.
type alteration struct {
	rows     bool               // any row may differ
	others   []schema.TableName // tables whose rows or name it takes or gives
	columns  []string           // added, dropped, renamed, moved or retyped
	dropped  []string           // indexes
	added    [][]string         // unique keys
	restated []string           // columns whose definitions are given again, unchanged
	recodes  bool               // it sets the default character set, which restated columns then take
	unlinks  bool               // it may drop a foreign key
}

// readAlteration reads the clauses of an ALTER TABLE one at a time, so that
// one that the parser rejects does not hide what the others do.
func (j *judgement) readAlteration(name schema.TableName, s scanner, ignore bool) alteration {
	a := alteration{rows: ignore}
	if s.accept("WAIT") {
		s.next()
	}
	s.skip("NOWAIT")
	for clauses := 0; s.Kind != end; s.next() {
		clause := s
		if s.seek(",") {
			clause.lexer.Rest = clause.lexer.Rest[:max(0, len(clause.lexer.Rest)-len(s.lexer.Rest)-len(","))]
		}
		if clauses++; clauses > maxClauses {
			a.readUnknown(clause, j.statement.DB)
		} else if column, ok := j.restates(name, clause); ok {
			a.restated = append(a.restated, column)
		} else {
			a.readClause(clause, j.statement.DB)
		}
	}
	if a.recodes {
		a.columns = append(a.columns, a.restated...)
	}
	return a
}

// maxClauses bounds the parser's runs for one statement. A table has at most 4,096 columns.
const maxClauses = 10_000

// restates reports whether a clause is a MODIFY that changes at most a column's comment and default.
func (j *judgement) restates(name schema.TableName, s scanner) (column string, ok bool) {
	if j.statement.Stale || !s.accept("MODIFY") {
		return "", false
	}
	s.skip("COLUMN")
	column = strings.ToLower(s.next().Text)
	was, ok := j.table(name).columns[column]
	return column, ok && was.storage == readColumn(s).storage
}

func (a *alteration) readClause(s scanner, db string) {
	if statement, ok := parse("ALTER TABLE t ", s).(*ast.AlterTableStmt); ok {
		for _, spec := range statement.Specs {
			a.readSpec(spec, db)
		}
		return
	}
	a.readUnknown(s, db)
}

// notColumns holds the words after ADD that begin something other than a column.
var notColumns = []string{"CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "INDEX", "KEY", "FULLTEXT", "PARTITION", "SYSTEM", "PERIOD"}

// readUnknown reads a clause that the parser rejects, by its first words.
func (a *alteration) readUnknown(s scanner, db string) {
	first, second := s, s
	second.next()
	switch {
	case second.Kind == end, second.Is("ASC", "DESC"): // the rest of a list of partitions, or of an ORDER BY
		return
	case first.Is("ALTER", "ALGORITHM", "ANALYZE"), first.Is("ADD") && second.Is("SPATIAL"), first.accept("ADD", "VECTOR", "INDEX"):
		return
	case s.Is("ADD", "MODIFY") && !second.Is(notColumns...):
		second.skip("COLUMN")
		if column := second.next(); column.IsName() && !column.Is("IF") && !second.seek("KEY") {
			a.columns = append(a.columns, strings.ToLower(column.Text))
			return
		}
	}
	a.rows, a.unlinks = true, true
	for s.seek("TABLE", "RENAME") {
		s.next()
		s.skip("TO", "AS")
		a.others = append(a.others, s.tableName(db))
	}
}

func (a *alteration) readSpec(spec *ast.AlterTableSpec, db string) {
	switch spec.Tp {
	case ast.AlterTableAddColumns, ast.AlterTableDropColumn, ast.AlterTableModifyColumn, ast.AlterTableChangeColumn, ast.AlterTableRenameColumn:
		for _, name := range []*ast.ColumnName{spec.OldColumnName, spec.NewColumnName} {
			if name != nil {
				a.columns = append(a.columns, name.Name.L)
			}
		}
		for _, column := range spec.NewColumns {
			a.columns = append(a.columns, column.Name.Name.L)
			a.rows = a.rows || slices.ContainsFunc(column.Options, func(o *ast.ColumnOption) bool { return o.Tp == ast.ColumnOptionPrimaryKey })
		}
		for _, constraint := range spec.NewConstraints {
			a.readConstraint(constraint)
		}
	case ast.AlterTableAddConstraint:
		a.readConstraint(spec.Constraint)
	case ast.AlterTableDropIndex:
		a.dropped = append(a.dropped, strings.ToLower(spec.Name))
	case ast.AlterTableDropPrimaryKey:
		a.dropped = append(a.dropped, primaryKey)
	case ast.AlterTableDropForeignKey:
		a.unlinks = true
	case ast.AlterTableDropCheck: // DROP CONSTRAINT too, which takes any kind
		a.dropped, a.unlinks = append(a.dropped, strings.ToLower(spec.Constraint.Name)), true
	case ast.AlterTableOption:
		for _, option := range spec.Options {
			a.rows = a.rows || changesRows(option)
			a.recodes = a.recodes || option.Tp == ast.TableOptionCharset || option.Tp == ast.TableOptionCollate
		}
	case ast.AlterTableRenameTable, ast.AlterTableExchangePartition:
		a.rows, a.others = true, append(a.others, resolve(spec.NewTable, db))
	case ast.AlterTableAlterColumn, ast.AlterTableAlterCheck, ast.AlterTableRenameIndex, ast.AlterTableIndexInvisible,
		ast.AlterTableLock, ast.AlterTableAlgorithm, ast.AlterTableForce, ast.AlterTableOrderByColumns,
		ast.AlterTableEnableKeys, ast.AlterTableDisableKeys, ast.AlterTableWithValidation, ast.AlterTableWithoutValidation,
		ast.AlterTableSecondaryLoad, ast.AlterTableSecondaryUnload,
		ast.AlterTablePartition, ast.AlterTableRemovePartitioning, ast.AlterTableAddPartitions, ast.AlterTableCoalescePartitions,
		ast.AlterTableRebuildPartition, ast.AlterTableOptimizePartition, ast.AlterTableCheckPartitions:
	default: // with REORGANIZE PARTITION, which drops the rows that no new list takes
		a.rows = true
	}
}

func (a *alteration) readConstraint(constraint *ast.Constraint) {
	switch constraint.Tp {
	case ast.ConstraintPrimaryKey: // turns NULLs into zeros, and sends a row's changes to another partition
		a.rows = true
	case ast.ConstraintUniq, ast.ConstraintUniqKey, ast.ConstraintUniqIndex:
		var columns []string
		for _, part := range constraint.Keys {
			if part.Column == nil {
				return
			}
			columns = append(columns, part.Column.Name.L)
		}
		a.added = append(a.added, columns)
	default:
	}
}

func changesRows(option *ast.TableOption) bool {
	switch option.Tp {
	case ast.TableOptionCharset:
		return option.UintValue == ast.TableOptionCharsetWithConvertTo
	case ast.TableOptionEngine: // one given as a string has been emptied, and is unknown
		return !slices.Contains([]string{"innodb", "myisam", "aria"}, strings.ToLower(option.StrValue))
	default:
		return option.Tp == ast.TableOptionUnion
	}
}

// defineIndex judges CREATE INDEX and DROP INDEX. The scanner is at the index's name.
func (j *judgement) defineIndex(head ddl, s scanner) {
	var a alteration
	if index := strings.ToLower(s.next().Text); head.verb == "DROP" || head.orReplace {
		a.dropped = []string{index}
	}
	s.seek("ON")
	s.next()
	name := s.tableName(j.statement.DB)
	if head.unique {
		a.added = [][]string{s.columnList()}
	}
	j.alter(name, a)
}

func (j *judgement) alter(name schema.TableName, a alteration) {
	reason := "ALTER TABLE " + name.String()
	j.reload = j.reload || j.isKnown(name)
	if len(a.others) > 0 {
		for _, each := range append(a.others, name) {
			j.replace("ALTER", each)
			j.renamed(each)
		}
	}
	t := j.table(name)
	columns := t.derived(a.columns)
	for _, each := range j.watching(name) {
		if a.rows || each.usesAny(columns) || a.changesUniqueness(t, each) {
			j.touch(reason, each)
		}
	}
	if a.unlinks {
		j.unlink(reason, name)
	}
	// Earlier events called a referenced column by its old name, or compared it in its old way.
	for _, key := range j.children[j.fold(name)] {
		if j.statement.Stale && overlap(key.referenced, columns) {
			j.touchBelow(reason, name)
		}
	}
}

// changesUniqueness reports whether a cache may lose, or gain, the unique key that lets it load rows.
// It asks what remains, since a stale catalog no longer knows the columns of what was dropped.
func (a *alteration) changesUniqueness(t *table, c *cache) bool {
	if slices.Contains(a.dropped, primaryKey) || slices.ContainsFunc(a.added, c.needs) {
		return true
	}
	for index, columns := range t.unique {
		if c.needs(columns) && !slices.Contains(a.dropped, index) {
			return false
		}
	}
	return len(a.dropped) > 0 && c.needs(nil)
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(each string) bool { return slices.Contains(b, each) })
}
