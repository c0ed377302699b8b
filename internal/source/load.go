package source

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// batchSizes are the numbers of keys that a load's statement can take. A batch is
// padded with NULLs to the next of them, so that a few prepared statements serve all.
var batchSizes = []int{1, 8, 32, 128, 512}

const (
	maxArguments  = 8192    // of a statement for several keys, over all its shards
	maxBatchBytes = 1 << 20 // of keys, far below any max_allowed_packet
)

// loader reads a table cache's rows.
type loader struct {
	source     *Source
	keys       *schema.Keys
	keyColumns []*schema.Column
	shards     int
	hash       bool
	statements []statement // by rising size

	// The selection holds the cached columns and the key's. These are indexes into it.
	keyFields, cachedFields []int

	renderers sync.Pool // of *renderer
}

type statement struct {
	size int
	text func() string
}

// renderer is what one load works with. It is reused so that small loads share an arena's block.
type renderer struct {
	selection *schema.Selection
	arena     schema.Arena
	key       []byte
}

func newLoader(source *Source, b *Binding) *loader {
	first, fields := b.Tables[0], b.Keys.Template().Fields()
	selected := selection(first, func(column string) bool {
		return b.caches(column) || slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, column) })
	})
	l := &loader{
		source: source, keys: b.Keys, shards: len(b.Tables), hash: b.Definition.Format == config.Hash,
		cachedFields: selected.Shape().Select(func(f schema.Field) bool { return b.caches(f.Name) }),
		renderers:    sync.Pool{New: func() any { return &renderer{selection: selected.Clone()} }},
	}
	for _, field := range fields {
		l.keyColumns = append(l.keyColumns, &first.Columns[first.Index(field)])
		l.keyFields = append(l.keyFields, selected.Shape().Index(field))
	}
	for _, size := range batchSizes {
		if size == 1 || size*len(fields)*l.shards <= maxArguments {
			text := sync.OnceValue(func() string { return selectKeys(b.Tables, selected.SQL(), l.keyColumns, size) })
			l.statements = append(l.statements, statement{size, text})
		}
	}
	return l
}

// selectKeys reads every shard in one statement, and so in one snapshot: a row that moves between two is not missed.
func selectKeys(tables []*schema.Table, list string, key []*schema.Column, size int) string {
	condition := Matching(key, size)
	selects := make([]string, len(tables))
	for i, table := range tables {
		selects[i] = "SELECT " + list + " FROM " + table.Name.SQL() + " WHERE " + condition
	}
	return strings.Join(selects, " UNION ALL ")
}

// Matching returns the condition for a number of keys. Its arguments are each key's fields in turn.
func Matching(key []*schema.Column, size int) string {
	if len(key) == 1 && size > 1 {
		return schema.Quote(key[0].Name) + " IN (" + repeat(comparand(key[0]), ", ", size) + ")"
	}
	// Not (a, b) IN (...), for which servers use the index in some cases only.
	equalities := make([]string, len(key))
	for i, c := range key {
		equalities[i] = schema.Quote(c.Name) + " = " + comparand(c)
	}
	return repeat(strings.Join(equalities, " AND "), " OR ", size)
}

// comparand is what a key column is compared with. Text that the column's character
// set lacks would fail the whole statement. CONVERT makes it "?", and a row found
// that way is dropped since it renders another key. The inner CONVERT keeps MySQL
// from giving the parameter itself the column's character set.
func comparand(c *schema.Column) string {
	if c.Charset == "" || c.Charset == "utf8mb4" {
		return c.Placeholder()
	}
	return "CONVERT(CONVERT(? USING utf8mb4) USING " + schema.Quote(c.Charset) + ") COLLATE " + schema.Quote(c.Collation)
}

// Load returns one value for each key: the zero Value where no row renders exactly
// that key. JSON is always set, and Items too for the hash format. Values share
// blocks of memory, so copy one to keep it for long.
//
// It sends a few queries, each under the load limit, and fails as a whole: with
// ErrBusy, or with an *UnusableError if a table no longer fits the Binding. It is
// safe for concurrent use.
//
// A query cache takes a query for each key. Its collections have only Items, and a value may have Err.
func (b *Binding) Load(ctx context.Context, keys []string) ([]schema.Value, error) {
	if b.Definition.Format == config.Opaque {
		return nil, fmt.Errorf("cache %s is opaque, so only the application can load its values", b.Definition.Name)
	}
	if b.query != nil {
		return b.query.load(ctx, keys)
	}
	values := make([]schema.Value, len(keys))
	if b.loader == nil {
		return values, nil
	}
	found := make(map[string]*schema.Value, len(keys))
	var pending batch
	for i, key := range keys {
		if found[key] != nil {
			continue
		}
		found[key] = &values[i]
		if pending.add(b.loader, key); b.loader.isFull(&pending) {
			if err := b.loader.run(ctx, &pending, found); err != nil {
				return nil, b.explain(err)
			}
		}
	}
	if err := b.loader.run(ctx, &pending, found); err != nil {
		return nil, b.explain(err)
	}
	for i, key := range keys {
		values[i] = *found[key]
	}
	return values, nil
}

// explain does not repeat the server's message for a table that has changed, as it can quote a key's value.
func (b *Binding) explain(err error) error {
	if isOutdated(err) {
		return changed(b.Definition.Table.String(), fmt.Sprintf("MySQL error %d", serverCode(err)))
	}
	return fmt.Errorf("load from %s: %w", b.Definition.Table, err)
}

func changed(table, sign string) error {
	return unusable("the cache must be checked against it again", "%s or the grants on it have changed (%s)", table, sign)
}

// batch holds the arguments of keys that have yet to be looked up.
type batch struct {
	args        []any
	keys, bytes int
}

// add leaves out a key that no row could have.
func (b *batch) add(l *loader, key string) {
	fields, ok := l.keys.Parse(key)
	if !ok {
		return
	}
	args := b.args
	for i, field := range fields {
		argument, err := l.keyColumns[i].Argument([]byte(field))
		if err != nil {
			return
		}
		args = append(args, argument)
	}
	b.args, b.keys, b.bytes = args, b.keys+1, b.bytes+len(key)
}

func (l *loader) isFull(b *batch) bool {
	return b.keys == l.statements[len(l.statements)-1].size || b.bytes*l.shards >= maxBatchBytes
}

// run looks the batch up and empties it. A row goes under the key that it renders,
// not the one that found it: a collation also matches other spellings, and no change
// would ever invalidate those.
func (l *loader) run(ctx context.Context, b *batch, found map[string]*schema.Value) error {
	if b.keys == 0 {
		return nil
	}
	fitting := l.statements[slices.IndexFunc(l.statements, func(s statement) bool { return s.size >= b.keys })]
	args := slices.Repeat(append(b.args, make([]any, (fitting.size-b.keys)*len(l.keyColumns))...), l.shards)
	*b = batch{args: b.args[:0]}

	r := l.renderers.Get().(*renderer)
	defer l.renderers.Put(r)
	return l.source.Query(ctx, fitting.text(), args, func(rows *sql.Rows) error {
		row, err := r.selection.Scan(&r.arena, rows)
		if err != nil {
			return changed(r.selection.Shape().Table.String(), "a column has another type")
		}
		var keyed bool
		r.key, keyed = l.keys.Template().Append(r.key[:0], row, l.keyFields)
		if value := found[string(r.key)]; keyed && value != nil && !value.Exists() {
			value.JSON = row.Object(&r.arena, l.cachedFields)
			if l.hash {
				value.Items = row.Pairs(&r.arena, l.cachedFields)
			}
		}
		return nil
	})
}
