package sweep

import (
	"context"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// Kind says how a key differs from MySQL.
type Kind string

// The kinds.
const (
	WrongValue Kind = "wrong value"
	WrongType  Kind = "wrong type"
	Orphan     Kind = "orphan"       // it has a value and no row
	StaleNoRow Kind = "stale marker" // it has a row, and is remembered as "no such row"
)

// Difference is a key that did not hold its row.
type Difference struct {
	Key  string `json:"key"`
	Kind Kind   `json:"kind"`

	hasRow bool
}

// differs returns "" for a key that is right or absent.
func differs(format config.Format, stored sink.Stored, markedNoRow bool, row schema.Value) Kind {
	switch {
	case stored.WrongType:
		return WrongType
	case stored.Exists() && !row.Exists():
		return Orphan
	case stored.Exists() && !stored.Matches(format, row):
		return WrongValue
	case !stored.Exists() && markedNoRow && row.Exists():
		return StaleNoRow
	}
	return ""
}

// compare returns the keys that differ from MySQL. A change may have been on its way.
// markedNoRow says, by its index, whether a key has a "no such row" marker.
func compare(ctx context.Context, redis *sink.Sink, binding *source.Binding, keys []string, markedNoRow func(int) bool) ([]Difference, error) {
	format := binding.Definition.Format
	stored, err := redis.Peek(ctx, format, keys)
	if err != nil {
		return nil, err
	}
	var rows []schema.Value
	err = source.InTurn(ctx, func() (err error) {
		rows, err = binding.Load(ctx, keys)
		return err
	})
	if err != nil {
		return nil, err
	}
	var differences []Difference
	for i, key := range keys {
		if kind := differs(format, stored[i], markedNoRow(i), rows[i]); kind != "" {
			differences = append(differences, Difference{key, kind, rows[i].Exists()})
		}
	}
	return differences, nil
}

func noneMarked(int) bool { return false }
func allMarked(int) bool  { return true }

func keysOf(differences []Difference) []string {
	keys := make([]string, len(differences))
	for i, d := range differences {
		keys[i] = d.Key
	}
	return keys
}

// repair deletes keys that differ, and has those with a row reloaded in rewrite mode. It reports whether there were any such.
func repair(ctx context.Context, redis *sink.Sink, cache *config.Definition, differences []Difference) (reloads bool, err error) {
	var reload []string
	for _, d := range differences {
		if d.hasRow && cache.Rewrites() {
			reload = append(reload, d.Key)
		}
	}
	if err := redis.Delete(ctx, cache, keysOf(differences)); err != nil {
		return false, err
	}
	return len(reload) > 0, redis.QueueReload(ctx, cache.Name, reload)
}
