package reader

import (
	"context"
	"errors"
	"slices"

	"github.com/cachesync/cachesync/internal/fill"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

// rowReader reads the keys that were won.
type rowReader func(ctx context.Context, binding *source.Binding, keys []string) ([]schema.Value, error)

// fly ends each flight of a batch, or postpones it.
func (c *Cache) fly(batch []*flight) {
	held := c.load(c.reader.ctx, batch, func(ctx context.Context, binding *source.Binding, keys []string) ([]schema.Value, error) {
		return binding.Load(ctx, keys)
	})
	c.postpone(held)
	c.flights.end(without(batch, held)...)
}

// load claims the flights' keys, reads and stores those that it wins, and sets their
// outcome. It returns the flights whose keys are being loaded elsewhere.
func (c *Cache) load(ctx context.Context, batch []*flight, read rowReader) (held []*flight) {
	view, err := c.view(ctx, batch[0].fetching)
	var leases *sink.Leases
	var heldKeys []string
	if err == nil {
		leases, heldKeys, err = c.claim(ctx, view, batch)
	}
	switch {
	case errors.Is(err, errNoRedis):
		if c.flights.anyWanted(batch) { // a refresh would have nowhere to go
			c.bypassed.Add(uint64(len(batch)))
			rows, err := c.readUnvouched(ctx, keysOf(batch), read)
			settle(batch, rows, err)
		}
		return nil
	case err != nil:
		settle(batch, nil, err)
		return nil
	}
	byKey := make(map[string]*flight, len(batch))
	for _, f := range batch {
		byKey[f.key] = f
	}
	flightsOf := func(keys []string) (flights []*flight) {
		for _, key := range keys {
			flights = append(flights, byKey[key])
		}
		return flights
	}
	if len(leases.Keys) > 0 {
		rows, err := c.fill(ctx, *view, leases, read)
		settle(flightsOf(leases.Keys), rows, err)
	}
	return flightsOf(heldKeys)
}

func (c *Cache) claim(ctx context.Context, view *sink.View, batch []*flight) (*sink.Leases, []string, error) {
	if view == nil {
		return nil, nil, errNoRedis
	}
	// A dead holder is passed over in time for those who wait to load the key themselves.
	patience := max(c.reader.config.MySQL.LoadWait/2, 3*fill.RenewEvery)
	bounded, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	leases, held, err := c.reader.sink.Claim(bounded, view, keysOf(batch), func(i int) bool { return batch[i].refresh }, patience)
	return leases, held, c.reader.judge(ctx, err)
}

// fill reads leased keys and stores them. What it read is good even if it could not be stored.
func (c *Cache) fill(ctx context.Context, view sink.View, leases *sink.Leases, read rowReader) (rows []schema.Value, err error) {
	r := c.reader
	_ = fill.Hold(ctx, r.sink, leases, func() error {
		if !view.Behind {
			c.table.noteGeneration(leases.Generation)
			var tried bool
			err = c.filler.WithBinding(ctx, leases, func(binding *source.Binding) (err error) {
				tried = true
				rows, err = c.readRows(ctx, binding, leases.Keys, read)
				return err
			})
			// No stream vouches for the cache after all, or that cannot be found out.
			if view.Behind = err != nil && !tried; view.Behind {
				r.watch.want(r.now())
			}
		}
		if view.Behind {
			rows, err = c.readUnvouched(ctx, leases.Keys, read)
		}
		if err != nil {
			return err
		}
		bounded, cancel := context.WithTimeout(ctx, redisTimeout)
		defer cancel()
		_, unstored := r.sink.Fill(bounded, &view, leases, rows)
		return r.judge(ctx, unstored)
	})
	return rows, err
}

// readUnvouched reads keys when no sweep can be relied on to say that the table has changed.
func (c *Cache) readUnvouched(ctx context.Context, keys []string, read rowReader) ([]schema.Value, error) {
	binding, err := c.bindingSince(ctx, c.reader.now()-rebindEvery)
	if err != nil {
		return nil, err
	}
	began := c.reader.now()
	rows, err := c.readRows(ctx, binding, keys, read)
	if source.IsUnusable(err) {
		if binding, err = c.bindingSince(ctx, began); err == nil {
			rows, err = c.readRows(ctx, binding, keys, read)
		}
	}
	return rows, err
}

func (c *Cache) readRows(ctx context.Context, binding *source.Binding, keys []string, read rowReader) ([]schema.Value, error) {
	rows, err := read(ctx, binding, keys)
	if err == nil {
		c.loads.Add(uint64(len(keys)))
	}
	return rows, err
}

func settle(flights []*flight, rows []schema.Value, err error) {
	for i, f := range flights {
		if f.err = err; err == nil {
			f.loaded, f.value, f.err = rows[i].Err == nil, rows[i], rows[i].Err
		}
	}
}

func keysOf(flights []*flight) []string {
	keys := make([]string, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	return keys
}

func without(all, some []*flight) []*flight {
	left := make(map[*flight]bool, len(some))
	for _, f := range some {
		left[f] = true
	}
	return slices.DeleteFunc(all, func(f *flight) bool { return left[f] })
}
