package sweep

import (
	"context"
	"errors"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// difference is a key that did not hold its row. A change may have been on its way.
type difference struct {
	key    string
	stored sink.Stored
	row    schema.Value
}

// compare returns the keys that exist and differ from MySQL.
func compare(ctx context.Context, redis *sink.Sink, binding *source.Binding, keys []string) ([]difference, error) {
	format := binding.Definition.Format
	stored, err := redis.Peek(ctx, format, keys)
	if err != nil {
		return nil, err
	}
	rows, err := binding.Load(ctx, keys)
	for errors.Is(err, source.ErrBusy) { // readers have the load limit; background work waits its turn
		rows, err = binding.Load(ctx, keys)
	}
	if err != nil {
		return nil, err
	}
	var differences []difference
	for i, key := range keys {
		if stored[i].Exists() && !stored[i].Matches(format, rows[i]) {
			differences = append(differences, difference{key, stored[i], rows[i]})
		}
	}
	return differences, nil
}
