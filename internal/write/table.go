package write

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// table is what writing needs to know of a table.
type table struct {
	*schema.Table
	definition string
	maxBytes   int            // of one change's values, so that its statement fits max_allowed_packet
	positions  map[string]int // of columns, by their exact names
	defaults   []slot         // what an inserted row has in a column that was not given

	// watched columns are in a unique key, a constraint or a generated column, so MySQL
	// can tell in which order they were set, and may refuse a value that is later replaced.
	watched []bool
}

func (t *table) position(column string) int {
	if i, ok := t.positions[column]; ok {
		return i
	}
	return t.Index(column)
}

// Catalog describes tables, anew only when their definitions have changed. It is safe for concurrent use.
type Catalog struct {
	source  *source.Source
	mu      sync.Mutex
	tables  map[schema.TableName]*table
	targets map[*config.Cache]*Target
}

// NewCatalog returns a catalog that knows no table yet.
func NewCatalog(src *source.Source) *Catalog {
	return &Catalog{source: src, tables: map[schema.TableName]*table{}, targets: map[*config.Cache]*Target{}}
}

var (
	nextID         = regexp.MustCompile(`(?m)^(\) ENGINE=\w+) AUTO_INCREMENT=\d+`)
	literalDefault = regexp.MustCompile(`^(?:'([^'\\?]*)'|(-?[0-9.]+))(?:[ ,]|$)`)
	constraint     = regexp.MustCompile(`^  (CONSTRAINT|UNIQUE|PRIMARY) | (CHECK|GENERATED ALWAYS AS) \(`)
)

// table returns a table as it is now. One that cannot be written is a refusal.
func (c *Catalog) table(ctx context.Context, name schema.TableName) (*table, error) {
	definition, denied, err := c.source.ShowTable(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case denied:
		return nil, fmt.Errorf("the MySQL user may not use %s; `cachesync doctor` prints the grant", name)
	case definition == "":
		return nil, refusal{fmt.Errorf("table %s does not exist", name)}
	case !strings.Contains(definition, "\n) ENGINE=InnoDB"):
		return nil, refusal{fmt.Errorf("table %s has no transactions, so a write could be made twice: run ALTER TABLE %s ENGINE=InnoDB", name, name.SQL())}
	}
	definition = nextID.ReplaceAllString(definition, "$1")
	c.mu.Lock()
	t := c.tables[name]
	c.mu.Unlock()
	if t != nil && t.definition == definition {
		return t, nil
	}
	t = &table{definition: definition, positions: map[string]int{}}
	if t.Table, err = c.source.Describe(ctx, name); err != nil {
		return nil, err
	}
	// Escaping can double a value's length.
	if err := c.source.DB().QueryRowContext(ctx, "SELECT @@max_allowed_packet * 2 DIV 5").Scan(&t.maxBytes); err != nil {
		return nil, err
	}
	t.readDefinition()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tables[name] = t
	return t, nil
}

func (t *table) readDefinition() {
	t.watched, t.defaults = make([]bool, len(t.Columns)), make([]slot, len(t.Columns))
	for i, column := range t.Columns {
		t.positions[column.Name], t.defaults[i].state = i, awaited
		if column.Nullable && !column.HasDefault && !column.Generated && !column.AutoIncrement {
			t.defaults[i].state = null
		}
	}
	for line := range strings.SplitSeq(t.definition, "\n") {
		constrains := constraint.MatchString(line)
		for i := range t.Columns {
			column := &t.Columns[i]
			name := schema.Quote(column.Name)
			t.watched[i] = t.watched[i] || constrains && strings.Contains(line, name)
			if !strings.HasPrefix(line, "  "+name+" ") || !column.HasDefault || column.Type == schema.Binary {
				continue
			}
			_, rest, _ := strings.Cut(line, " DEFAULT ")
			if literal := literalDefault.FindStringSubmatch(rest); literal != nil {
				if text, err := column.Stored(literal[1] + literal[2]); err == nil {
					t.defaults[i] = slot{text, known}
				}
			}
		}
	}
}

// Target returns a cache's rules for its table as that is now: the same Target, unless the table
// has changed. An error that is ErrInvalid lasts until the table or the configuration does.
func (c *Catalog) Target(ctx context.Context, cache *config.Cache) (*Target, error) {
	target, err := c.target(ctx, cache)
	if source.IsUnusable(err) || errors.As(err, &refusal{}) {
		return nil, invalid("cache %s cannot be written: %v", cache.Name, err)
	}
	return target, err
}

func (c *Catalog) target(ctx context.Context, cache *config.Cache) (*Target, error) {
	t, err := c.table(ctx, schema.TableName{DB: cache.Table.DB, Name: cache.Table.Name})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	target := c.targets[cache]
	c.mu.Unlock()
	if target != nil && target.table == t {
		return target, nil
	}
	binding, err := c.source.Bind(ctx, cache.Definition)
	if err != nil {
		return nil, err
	}
	if target, err = newTarget(cache, t, binding.Keys); err != nil {
		return nil, refusal{err}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.targets[cache] = target
	return target, nil
}
