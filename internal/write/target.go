package write

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// ErrUnknownRow says that the answer depends on a part of the row that is not known.
var ErrUnknownRow = errors.New("the row must be read from MySQL first")

// Target holds a cache's rules for writing to one version of its table. It never changes.
type Target struct {
	Cache *config.Cache

	table    *table
	keys     *schema.Keys
	key      []int // the column of each of the key's fields
	cached   []int
	shape    *schema.Shape // of the cached columns
	used     []int         // the columns that are cached, writable, or in the key
	writable []bool
	floors   map[int]*big.Rat
}

func newTarget(cache *config.Cache, table *table, keys *schema.Keys) (*Target, error) {
	t := &Target{Cache: cache, table: table, keys: keys, writable: make([]bool, len(table.Columns)), floors: map[int]*big.Rat{}}
	for _, name := range slices.Concat(keys.Template().Fields(), cache.Writable) {
		if table.Index(name) < 0 {
			return nil, fmt.Errorf("%s has no column %q: correct writable", table.Name, name)
		}
	}
	for _, field := range keys.Template().Fields() {
		t.key = append(t.key, table.Index(field))
	}
	for _, name := range cache.Writable {
		t.writable[table.Index(name)] = true
	}
	for i, column := range table.Columns {
		cached, inKey := cache.Caches(column.Name), slices.Contains(t.key, i)
		// A column that was kept out of the cache, such as a password's, is writable only by name.
		t.writable[i] = (t.writable[i] || cached && len(cache.Writable) == 0) && !column.Generated && !inKey
		if cached {
			t.cached = append(t.cached, i)
		}
		if cached || inKey || t.writable[i] {
			t.used = append(t.used, i)
		}
	}
	t.shape = table.selection(t.cached).Shape()
	for name, floor := range cache.Min {
		i := table.Index(name)
		if i < 0 || !isNumeric(&table.Columns[i]) {
			return nil, fmt.Errorf("%s has no numeric column %q: correct min", table.Name, name)
		}
		t.floors[i], _ = new(big.Rat).SetString(floor) // the configuration has checked it
	}
	return t, nil
}

func isNumeric(c *schema.Column) bool {
	return c.Type == schema.Integer || c.Type == schema.Decimal || c.Type == schema.Float
}

// where returns the key's columns, or false if no row could render exactly this key.
func (t *Target) where(key string) ([]Cell, bool) {
	fields, ok := t.keys.Parse(key)
	cells := make([]Cell, 0, len(fields))
	for n, field := range fields {
		column := &t.table.Columns[t.key[n]]
		if stored, err := column.Stored(field); err != nil || stored != field || field != fields[slices.Index(t.key, t.key[n])] {
			return nil, false
		}
		if slices.Index(t.key, t.key[n]) == n {
			cells = append(cells, Cell{Column: column.Name, Text: field})
		}
	}
	return cells, ok
}

// Check returns the change that a request asks of a row, and the request's answer. The change
// is nil if there is nothing to do. An error never repeats a value.
func (t *Target) Check(request *Request, r Row) (change *Change, answer int64, err error) {
	where, possible := t.where(request.Key)
	if !possible {
		r = Row{absent: true}
	}
	change = &Change{Cache: t.Cache.Name, Key: request.Key, Table: t.table.Name, Kind: Update, Where: where}
	switch command, args := request.Command, request.Args; {
	case command == Del && !t.Cache.Deletes:
		return nil, 0, NoDeletes(t.Cache)
	case command == Set && !possible:
		return nil, 0, invalid("no row of %s can have this key: write its fields as MySQL would return them", t.table.Name)
	case command == Set && len(args) == 1:
		change.Kind = Put
		err = t.checkObject(change, args[0], r)
	case command == Del && r.absent:
		return nil, 0, nil
	case r.absent:
		return nil, 0, fmt.Errorf("%w: only SET inserts one", ErrNoRow)
	case r.slots == nil:
		return nil, 0, ErrUnknownRow
	case command == Del:
		change.Kind, answer = Delete, 1
	case command == Patch && len(args) == 1:
		err = t.checkObject(change, args[0], r)
	case command == HSet && len(args) > 0 && len(args)%2 == 0:
		answer, err = t.checkPairs(change, args, r)
	case command == HIncrBy && len(args) == 2:
		answer, err = t.checkIncrement(change, args[0], args[1], r)
	default:
		err = invalid("%.16q with %d arguments is no write", command, len(args))
	}
	if err == nil {
		err = t.checkWhole(change, r)
	}
	if err != nil {
		return nil, 0, err
	}
	return change, answer, nil
}

// NoDeletes is the refusal of DEL by a cache that does not allow it.
func NoDeletes(cache *config.Cache) error {
	return invalid("DEL would delete a row of %s: allow that with `deletes: true` on cache %s", cache.Table, cache.Name)
}

func (t *Target) checkWhole(change *Change, r Row) error {
	if err := t.table.checkSize(change); err != nil {
		return invalid("%v", err)
	}
	for i := 0; r.absent && i < len(t.table.Columns); i++ {
		c := &t.table.Columns[i]
		given := slices.Contains(t.key, i) || slices.ContainsFunc(change.Cells, func(cell Cell) bool { return cell.Column == c.Name })
		if !given && !c.Nullable && !c.HasDefault && !c.AutoIncrement && !c.Generated && c.DataType != "enum" {
			return invalid("a new row needs column %s, which has no default", c.Name)
		}
	}
	return nil
}

func (t *Target) checkIncrement(change *Change, name, by string, r Row) (int64, error) {
	i, err := t.column(name)
	if err != nil {
		return 0, err
	}
	column := &t.table.Columns[i]
	delta, err := strconv.ParseInt(by, 10, 64)
	switch {
	case err != nil:
		return 0, invalid("the increment is not an integer or is out of range")
	case !t.writable[i]:
		return 0, t.notWritable(i)
	case column.Type != schema.Integer:
		return 0, invalid("column %s is not an integer, so it cannot be incremented", column.Name)
	case r.slots[i].state == null:
		return 0, invalid("column %s is NULL, so it cannot be incremented: set it first", column.Name)
	case r.slots[i].state != known:
		return 0, ErrUnknownRow
	}
	sum, ok := addTexts(r.slots[i].text, by)
	if !ok {
		return 0, invalid("the increment of column %s would overflow", column.Name)
	}
	text := strconv.FormatInt(sum, 10)
	if err := t.checkFloor(i, text); err != nil && delta < 0 { // one that is below its floor already may still rise
		return 0, err
	}
	if _, err := column.Stored(text); err != nil {
		return 0, invalid("%v", err)
	}
	change.Kind, change.Cells = Add, []Cell{{Column: column.Name, Text: by}}
	return sum, nil
}

func (t *Target) checkFloor(i int, text string) error {
	if floor := t.floors[i]; floor != nil {
		if value, _ := new(big.Rat).SetString(text); value.Cmp(floor) < 0 {
			digits, _ := floor.FloatPrec()
			return fmt.Errorf("%w: column %s has a min of %s", ErrBelowMin, t.table.Columns[i].Name, floor.FloatString(digits))
		}
	}
	return nil
}
