package source

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/schema"
)

// walk is how one table is read in order.
type walk struct {
	table     *schema.Table
	list      []string        // the select list
	columns   []schema.Column // how each of those is rendered
	keyFields []int           // indexes into both
	order     []step
}

// step is one column of the order.
type step struct {
	column    *schema.Column
	field     int    // where its part of a cursor is selected
	comparand string // what stands for that part in a statement
}

func newWalk(table *schema.Table, key []string, byKey bool) (*walk, error) {
	w := &walk{table: table}
	var inKey []int
	for _, field := range key {
		i := table.Index(field)
		inKey = append(inKey, i)
		w.keyFields = append(w.keyFields, w.selects(schema.Quote(table.Columns[i].Name), table.Columns[i]))
	}
	// NULLs are not unique. In a column of the key they can be left out, since such a row has no key.
	usable := func(unique []int) bool {
		return len(unique) > 0 && !slices.ContainsFunc(unique, func(i int) bool { return table.Columns[i].Nullable && !slices.Contains(inKey, i) })
	}
	candidates := append([][]int{table.Primary}, table.Unique...)
	best := slices.IndexFunc(candidates, func(unique []int) bool {
		return byKey && len(unique) > 0 && !slices.ContainsFunc(unique, func(i int) bool { return !slices.Contains(inKey, i) })
	})
	if best < 0 {
		best = slices.IndexFunc(candidates, usable)
	}
	if best < 0 {
		return nil, unusable("add a primary key", "%s has no key by which it could be read in chunks", table.Name)
	}
	for _, i := range candidates[best] {
		w.order = append(w.order, w.stepOf(&table.Columns[i]))
	}
	return w, nil
}

func (w *walk) selects(expression string, as schema.Column) int {
	if i := slices.Index(w.list, expression); i >= 0 {
		return i
	}
	w.list, w.columns = append(w.list, expression), append(w.columns, as)
	return len(w.list) - 1
}

// stepOf selects a column in a form that compares as the column sorts, and that comes back unchanged.
func (w *walk) stepOf(c *schema.Column) step {
	name := schema.Quote(c.Name)
	switch {
	case c.Labels != nil: // sorted by number, but compared with text by label
		number := schema.Column{Name: c.Name, Type: schema.Integer, DataType: "bigint", Unsigned: true}
		return step{c, w.selects("CAST("+name+" AS UNSIGNED)", number), "?"}
	case c.Charset != "" && c.Charset != "utf8mb4": // some of their characters do not survive a trip through Unicode
		comparand := "CONVERT(UNHEX(?) USING " + schema.Quote(c.Charset) + ") COLLATE " + schema.Quote(c.Collation)
		return step{c, w.selects("HEX("+name+")", schema.Column{Name: c.Name, Type: schema.Text}), comparand}
	}
	return step{c, w.selects(name, *c), c.Placeholder()}
}

func (w *walk) statement(r Range, where string, limit int) (query string, args []any, err error) {
	conditions := []string{"TRUE"}
	names := make([]string, len(w.order))
	for i, step := range w.order {
		if names[i] = schema.Quote(step.column.Name); step.column.Nullable {
			conditions = append(conditions, names[i]+" IS NOT NULL")
		}
	}
	for i, cursor := range []Cursor{r.After, r.Through} {
		if cursor == nil {
			continue
		}
		condition, values, ok := w.bound(cursor, i == 1)
		if !ok {
			return "", nil, changed(w.table.Name.String(), "a saved place does not fit its primary key")
		}
		conditions, args = append(conditions, condition), append(args, values...)
	}
	if where != "" {
		conditions = append(conditions, "("+where+"\n)") // it may end in a comment
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT ?", strings.Join(w.list, ", "), w.table.Name.SQL(),
		strings.Join(conditions, " AND "), strings.Join(names, ", ")), append(args, limit), nil
}

// bound spells out (a, b) > (?, ?), or <= for the upper bound: servers do not seek by the short form.
func (w *walk) bound(cursor Cursor, upper bool) (condition string, args []any, ok bool) {
	if len(cursor) != len(w.order) {
		return "", nil, false
	}
	var alternatives, equal []string
	var equalArgs []any
	for i, step := range w.order {
		value, err := w.columns[step.field].Argument([]byte(cursor[i]))
		if err != nil {
			return "", nil, false
		}
		beyond, values := step.beyond(value, upper)
		alternatives = append(alternatives, strings.Join(append(slices.Clip(equal), beyond), " AND "))
		args = slices.Concat(args, equalArgs, values)
		equal, equalArgs = append(equal, schema.Quote(step.column.Name)+" = "+step.comparand), append(equalArgs, value)
	}
	if upper {
		alternatives, args = append(alternatives, strings.Join(equal, " AND ")), append(args, equalArgs...)
	}
	return "(" + strings.Join(alternatives, " OR ") + ")", args, true
}

// beyond is the condition that the column is above a value, or below it.
func (s step) beyond(value any, below bool) (condition string, args []any) {
	name := schema.Quote(s.column.Name)
	if number, ok := value.(uint64); ok && s.column.DataType == "enum" { // an index finds an ENUM by equality alone
		var numbers []string
		for n := range uint64(len(s.column.Labels)) + 1 {
			if n != number && n < number == below {
				numbers = append(numbers, strconv.FormatUint(n, 10))
			}
		}
		if numbers == nil {
			return "FALSE", nil
		}
		return name + " IN (" + strings.Join(numbers, ", ") + ")", nil
	}
	if below {
		return name + " < " + s.comparand, []any{value}
	}
	return name + " > " + s.comparand, []any{value}
}
