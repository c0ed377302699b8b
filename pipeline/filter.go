package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/filters"
	"github.com/cachesync/cachesync/sink"
)

// keyMove says that a row took a key, or gave it up. Unlike operations on values,
// each of them counts: a cuckoo filter holds a fingerprint for every row.
type keyMove struct {
	cache *checkpoint.Cache
	hash  filters.Hash
	left  checkpoint.Place // zero if the key was taken
}

// planFilter notes what a change does to a cache's filter. A needless add costs a
// little room, and a wrong removal denies a row. So any change may add, and only one
// that is certain, and met for the first time, may remove.
func (p *Planner) planFilter(cache *checkpoint.Cache, c *cdc.Change, oldKey, newKey []byte, replay bool) {
	if string(oldKey) == string(newKey) {
		return
	}
	if oldKey != nil && c.Kind == cdc.Row && !replay && filters.Kind(cache.Filter.Kind) == filters.Cuckoo {
		p.moves = append(p.moves, keyMove{cache, filters.HashOf(string(oldKey)), c.Place})
	}
	if newKey != nil {
		p.moves = append(p.moves, keyMove{cache: cache, hash: filters.HashOf(string(newKey))})
	}
}

func (p *Planner) takeMoves() []keyMove {
	moves := p.moves
	p.moves = nil
	return moves
}

// maxDepartures bounds a worker's memory while another partition stands still.
const maxDepartures = 1 << 18

// departures holds removals back until every partition has applied the whole of their
// transaction. Otherwise a row that exists at all times could be denied:
//
//  1. A reader finds that the fences have reached MySQL's position.
//  2. A transaction deletes a row and inserts one with the same key, or changes its primary key.
//  3. The delete is applied. The insert is in the next batch, or in another partition.
//  4. The reader asks the filter.
//
// Those that a crash or the bound loses leave a fingerprint until the next build, which is safe.
type departures struct {
	waiting []keyMove // in the order of their places; left is zero in one that was withdrawn
	gone    int       // how many have left the front of waiting
	latest  map[departure]int
}

type departure struct {
	cache *checkpoint.Cache
	hash  filters.Hash
}

// feed turns a batch's moves into its filter operations. Changes up to replayed may have been applied
// before. settled is a mark that every partition has passed, or will have with this batch.
func (d *departures) feed(moves []keyMove, replayed, settled checkpoint.Place) (all []sink.FilterOps) {
	opsOf := func(cache *checkpoint.Cache) *sink.FilterOps {
		i := slices.IndexFunc(all, func(ops sink.FilterOps) bool { return ops.Cache == cache.Name })
		if i < 0 {
			i, all = len(all), append(all, sink.FilterOps{Cache: cache.Name})
		}
		return &all[i]
	}
	for _, m := range moves {
		switch who := (departure{m.cache, m.hash}); {
		case m.left == checkpoint.Place{}:
			add := sink.FilterKey{Hash: m.hash}
			// Else a key that comes and goes quickly would fill its two buckets.
			if n, ok := d.latest[who]; ok {
				add.Left, d.waiting[n-d.gone].left = d.waiting[n-d.gone].left, checkpoint.Place{}
				delete(d.latest, who)
			}
			ops := opsOf(m.cache)
			ops.Adds = append(ops.Adds, add)
		case m.left.After(replayed) && len(d.waiting) < maxDepartures:
			if d.latest == nil {
				d.latest = map[departure]int{}
			}
			d.latest[who] = d.gone + len(d.waiting)
			d.waiting = append(d.waiting, m)
		}
	}
	for room := len(moves) + removalsAtOnce; room > 0 && len(d.waiting) > 0 && settled.After(d.waiting[0].left); room-- {
		m := d.waiting[0]
		if who := (departure{m.cache, m.hash}); d.latest[who] == d.gone {
			delete(d.latest, who)
		}
		d.waiting, d.gone = d.waiting[1:], d.gone+1
		if m.left != (checkpoint.Place{}) {
			ops := opsOf(m.cache)
			ops.Removes = append(ops.Removes, sink.FilterKey{Hash: m.hash, Left: m.left})
		}
	}
	if len(d.waiting) == 0 {
		*d = departures{}
	}
	return all
}

const (
	removalsAtOnce = 5000 // beyond a batch's own, which bounds how long it holds Redis up
	settleEvery    = 20 * time.Millisecond
)

// feedFilters gives a batch its filter operations.
func (w *worker) feedFilters(ctx context.Context, s *step) error {
	switch {
	case len(s.moves) == 0 && len(w.departures.waiting) == 0:
		return nil
	case s.Term.Fences() == 1:
		w.settled = s.Progress.Mark.Place()
	case len(w.departures.waiting) > 0 && time.Since(w.settledRead) > settleEvery:
		state, err := w.Sink.State(ctx)
		if err != nil {
			return err
		}
		if slowest := state.Slowest(); slowest != nil {
			w.settled, w.settledRead = slowest.Mark.Place(), time.Now()
		}
	}
	s.Filters = w.departures.feed(s.moves, w.writer.Furthest(), w.settled)
	return nil
}
