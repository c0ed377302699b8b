package sink

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/filters"
	"github.com/cachesync/cachesync/internal/testserver"
)

// feeder applies batches that change only the filters.
type feeder struct {
	*fixture
	w      *Writer
	offset uint64
}

func (f *fixture) feeder() *feeder {
	d := &feeder{fixture: f}
	d.w, _ = f.writer()
	d.feed(nil, nil)
	return d
}

func (d *feeder) feed(adds, removes []string, causes ...Cause) {
	d.t.Helper()
	d.offset++
	b := d.batch(d.offset, "")
	ops := FilterOps{Cache: "user"}
	for _, key := range adds {
		ops.Adds = append(ops.Adds, FilterKey{Hash: filters.HashOf(key)})
	}
	for _, key := range removes {
		ops.Removes = append(ops.Removes, FilterKey{filters.HashOf(key), b.Progress.Place})
	}
	b.Filters, b.Causes = []FilterOps{ops}, causes
	d.apply(d.w, b)
}

func (d *feeder) begin(kind filters.Kind, rate float64, capacity uint64) *Filter {
	f, err := d.BeginFilter(d.t.Context(), 1, "user", filters.NewLayout(kind, rate, capacity, 1))
	testserver.Must(d.t, err)
	return f
}

func (d *feeder) finish(f *Filter, walked []string) error {
	table := filters.NewTable(f.Layout)
	for _, key := range walked {
		table.Add(filters.HashOf(key))
	}
	d.offset++
	return d.FinishFilter(d.t.Context(), f, table, checkpoint.Position{File: "binlog.1", Offset: d.offset})
}

func (d *feeder) serving() *Filter {
	state, err := d.State(d.t.Context())
	testserver.Must(d.t, err)
	f, _ := state.Filters("user")
	return f
}

// wantDenied checks how many of the keys a filter denies.
func (d *feeder) wantDenied(what string, f *Filter, keys []string, least, most int) {
	d.t.Helper()
	denies, err := d.Denies(d.t.Context(), f, keys)
	testserver.Must(d.t, err)
	if n := len(slices.DeleteFunc(denies, func(denied bool) bool { return !denied })); n < least || n > most {
		d.t.Errorf("%s: %s denies %d of %d keys, want %d to %d", what, f.Layout.Kind, n, len(keys), least, most)
	}
}

func numbered(from, to int) (keys []string) {
	for n := from; n < to; n++ {
		keys = append(keys, fmt.Sprint("user:", n))
	}
	return keys
}

var filterKinds = []filters.Kind{filters.Bloom, filters.Cuckoo}

const severalShards = 100_000 // keys

func TestAFilterHoldsWhatWasWalkedAndWhatWasFed(t *testing.T) {
	onBoth(t, func(t *testing.T, fix *fixture) {
		d := fix.feeder()
		walked, meanwhile, later, absent := numbered(0, 300), numbered(300, 600), numbered(600, 900), numbered(900, 1200)
		for _, kind := range filterKinds {
			old := d.serving()
			f := d.begin(kind, 0.001, severalShards)
			d.feed(meanwhile, walked) // no removal counts yet
			d.wantDenied("half built", f, absent, 0, 0)
			if now := d.serving(); old == nil != (now == nil) || old != nil && now.ID != old.ID {
				t.Errorf("during a build %+v serves, want %+v", now, old)
			}
			testserver.Must(t, d.finish(f, walked))
			d.feed(later, nil)
			d.wantDenied("present", d.serving(), slices.Concat(walked, meanwhile, later), 0, 0)
			d.wantDenied("absent", d.serving(), absent, 298, 300)

			// With no room for anything else, adds still land.
			for _, server := range d.servers {
				testserver.Must(t, server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
			}
			d.feed(absent, nil)
			d.wantDenied("added while Redis was full", f, absent, 0, 0)
			for _, server := range d.servers {
				testserver.Must(t, server.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
			}

			for shard := range f.Layout.Shards() {
				d.raw.Del(t.Context(), d.shardKey(f, shard))
			}
			d.feed(later, nil)
			d.wantDenied("evicted, then fed", f, walked, 0, 0)
			if health, err := d.MeasureFilter(t.Context(), f, 1); err != nil || health.Lost != f.Layout.Shards() || health.Lost < 3 {
				t.Errorf("measured %+v, %v", health, err)
			}
		}
	})
}

func TestAFilterThatMayHaveMissedKeysNeverServes(t *testing.T) {
	onBoth(t, func(t *testing.T, fix *fixture) {
		d := fix.feeder()
		cause := Cause{Cache: d.term.Caches[0]}
		for name, spoil := range map[string]func(*Filter){
			"a cause":    func(*Filter) { d.feed(nil, nil, cause) },
			"a new term": func(*Filter) { d.term = &checkpoint.Term{Number: 2}; d.feed(nil, nil) },
			"an evicted shard": func(f *Filter) {
				d.raw.Del(t.Context(), d.shardKey(f, 0))
				d.feed(numbered(0, 10), nil)
			},
			"a lost fence": func(f *Filter) {
				d.raw.Del(t.Context(), d.fenceKey(f.Anchors[0], 0))
				d.w, _ = d.writer()
				d.feed(nil, nil)
			},
		} {
			term := d.term
			f := d.begin(filters.Bloom, 0.001, 100)
			spoil(f)
			d.term = term
			if err := d.finish(f, nil); !errors.Is(err, ErrFilterLost) || d.serving() != nil {
				t.Errorf("after %s: %v, and %+v serves", name, err, d.serving())
			}
			testserver.Must(t, d.DeleteFilter(t.Context(), f))
			if err := d.raw.Get(t.Context(), d.shardKey(f, 0)).Err(); !errors.Is(err, redis.Nil) {
				t.Errorf("a shard is left: %v", err)
			}
		}
		testserver.Must(t, d.finish(d.begin(filters.Bloom, 0.001, 100), nil))
		if d.feed(nil, nil, Cause{Cache: cause.Cache, NoNewKeys: true}); d.serving() == nil {
			t.Error("a cause that brings no keys struck the filter off")
		}
		if d.feed(nil, nil, cause); d.serving() != nil {
			t.Error("it serves after a cause")
		}
	})
}

// The Lua moves must agree with Go's at every width, up to and past a block's overflow.
func TestACuckooFilterInRedisAgainstAModel(t *testing.T) {
	onBoth(t, func(t *testing.T, fix *fixture) {
		d, random := fix.feeder(), rand.New(rand.NewPCG(1, 2))
		for _, rate := range []float64{0.25, 0.001, 0.000001} {
			f := d.begin(filters.Cuckoo, rate, 500)
			live, next := numbered(0, 450), 450
			d.feed(live[250:], nil)
			testserver.Must(t, d.finish(f, live[:250]))
			var gone []string
			for range 5 {
				random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
				adds := append(numbered(next, next+98), live[0], live[200]) // two rows may have one key
				d.feed(adds, live[:100])
				gone, live, next = append(gone, live[1:100]...), append(live[100:], adds...), next+98
				d.wantDenied("churned", f, live, 0, 0)
			}
			gone = slices.DeleteFunc(gone, func(key string) bool { return slices.Contains(live, key) })
			d.wantDenied("deleted", f, gone, int(float64(len(gone))*(0.99-rate)), len(gone))
			if health, _ := d.MeasureFilter(t.Context(), f, 1); health.Keys != uint64(len(live)) {
				t.Errorf("it holds %d keys, want %d", health.Keys, len(live))
			}

			flood := numbered(next, next+2000)
			d.feed(flood, nil)
			d.feed(nil, flood)
			d.wantDenied("overflowed", f, live, 0, 0)
			if health, _ := d.MeasureFilter(t.Context(), f, 1); health.ErrorRate != 1 {
				t.Errorf("overflowed, it measures %+v", health)
			}
		}

		f := d.begin(filters.Cuckoo, 0.001, 500)
		d.feed(numbered(0, 2000), nil)
		testserver.Must(t, d.finish(f, nil))
		d.wantDenied("overflowed before the merge", f, numbered(0, 2000), 0, 0)
	})
}

func TestARowThatWentBeforeTheWalkEndedIsNotRemoved(t *testing.T) {
	onBoth(t, func(t *testing.T, fix *fixture) {
		d, keys := fix.feeder(), numbered(0, 1)
		f := d.begin(filters.Cuckoo, 0.001, 100)
		d.offset += 10
		testserver.Must(t, d.finish(f, keys)) // the walk met the row that took the key over
		d.offset -= 10
		d.feed(nil, keys)
		d.wantDenied("removed late", f, keys, 0, 0)
	})
}

func TestFurthestOutlastsARewind(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		w, _ := f.writer()
		f.apply(w, f.batch(9, ""))
		for offset := range uint64(2) {
			w, _ = f.writer()
			if f.apply(w, f.batch(offset+1, "")); w.Furthest().Offset != 9 {
				t.Errorf("the furthest place is %+v", w.Furthest())
			}
		}
	})
}
