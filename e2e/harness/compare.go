package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"go.yaml.in/yaml/v4"

	"github.com/cachesync/cachesync/internal/testserver"
)

// Comparison is how Redis differs from MySQL.
type Comparison struct {
	Right   int
	Wrong   []string // each a key, what it holds, and what it should
	Missing []string // keys of rows that are not cached
	Orphans []string // keys of no row
}

// WantRight waits for the stream, and fails unless every key is right or absent. See Compare for names.
func (e *Env) WantRight(names ...string) Comparison {
	e.t.Helper()
	e.Wait()
	c := e.Compare(names...)
	if len(c.Wrong)+len(c.Orphans) > 0 {
		e.t.Fatalf("Redis is stale: %v", c)
	}
	return c
}

// WantPresent is WantRight, and every row must be cached too.
func (e *Env) WantPresent(names ...string) Comparison {
	e.t.Helper()
	c := e.WantRight(names...)
	if len(c.Missing) > 0 {
		e.t.Fatalf("Redis lacks rows: %v", c)
	}
	return c
}

func (c Comparison) String() string {
	summary := fmt.Sprintf("%d right, %d wrong, %d orphans, %d missing", c.Right, len(c.Wrong), len(c.Orphans), len(c.Missing))
	for label, list := range map[string][]string{"wrong": c.Wrong, "orphan": c.Orphans, "missing": c.Missing} {
		for _, item := range list[:min(len(list), 5)] {
			summary += fmt.Sprintf("\n  %s: %.600s", label, item)
		}
	}
	return summary
}

// Compare compares the named caches with MySQL, without waiting. With no names it takes every json and hash cache
// of a table. An opaque cache, if named, should hold what Fill stores.
func (e *Env) Compare(names ...string) (result Comparison) {
	e.t.Helper()
	for _, c := range e.caches(names) {
		tables, template := append(e.tables(c), table{}), parseTemplate(c)
		pattern, unclaimed := template.pattern(tables[0]), map[string]bool{}
		for _, key := range e.Keys("*") {
			if pattern.MatchString(key) {
				unclaimed[key] = true
			}
		}
		e.pipeline(c, func(ctx context.Context, pipe redis.Pipeliner, r row) func() {
			delete(unclaimed, r.key)
			if c.Format == "hash" {
				got := pipe.HGetAll(ctx, r.key)
				return func() { result.count(r, got, len(got.Val()) == 0, r.isHash(got.Val())) }
			}
			got := pipe.Get(ctx, r.key)
			return func() { result.count(r, got, errors.Is(got.Err(), redis.Nil), r.isJSON([]byte(got.Val()))) }
		})
		result.Orphans = append(result.Orphans, slices.Sorted(maps.Keys(unclaimed))...)
	}
	return result
}

func (c *Comparison) count(r row, got redis.Cmder, absent, right bool) {
	switch err := got.Err(); {
	case absent && (err == nil || errors.Is(err, redis.Nil)):
		c.Missing = append(c.Missing, r.key)
	case right && err == nil:
		c.Right++
	default:
		c.Wrong = append(c.Wrong, fmt.Sprintf("%.280s, want %.280s", got.String(), r.json()))
	}
}

func (r row) isHash(got map[string]string) bool {
	want := r.hash()
	return len(got) == len(want) && !slices.ContainsFunc(r.columns, func(c column) bool {
		a, inGot := got[c.name]
		b, inWant := want[c.name]
		return inGot != inWant || !c.same([]byte(a), []byte(b))
	})
}

func (r row) isJSON(got []byte) bool {
	want := r.json()
	return bytes.Equal(got, want) || sameJSON(got, want)
}

// Fill stores every row of the named caches with a plain SET or HSET and no TTL, as an application would.
func (e *Env) Fill(names ...string) {
	e.t.Helper()
	for _, c := range e.caches(names) {
		e.pipeline(c, func(ctx context.Context, pipe redis.Pipeliner, r row) func() {
			var stored redis.Cmder
			if c.Format == "hash" {
				pipe.Del(ctx, r.key)
				stored = pipe.HSet(ctx, r.key, r.hash())
			} else {
				stored = pipe.Set(ctx, r.key, r.json(), 0)
			}
			return func() { testserver.Must(e.t, stored.Err()) }
		})
	}
}

// pipeline queues commands for each row of a cache. What queue returns is called once they have been answered.
func (e *Env) pipeline(c cache, queue func(context.Context, redis.Pipeliner, row) func()) {
	e.t.Helper()
	ctx, pipe := context.Background(), e.Redis.Pipeline()
	var answered []func()
	flush := func() {
		_, _ = pipe.Exec(ctx) // Each command holds its own error.
		for _, read := range answered {
			read()
		}
		answered = nil
	}
	for _, t := range e.tables(c) {
		for r := range e.rows(c, t) {
			if answered = append(answered, queue(ctx, pipe, r)); len(answered) == 1000 {
				flush()
			}
		}
	}
	flush()
}

func (e *Env) caches(names []string) (caches []cache) {
	e.t.Helper()
	var file struct{ Caches map[string]cache }
	testserver.Must(e.t, yaml.Unmarshal(e.yaml(), &file))
	for name, c := range file.Caches {
		if c.Table != "" && (slices.Contains(names, name) || len(names) == 0 && c.Format != "opaque") {
			caches = append(caches, c)
		}
	}
	if len(caches) < max(1, len(names)) {
		e.t.Fatalf("only caches of a table can be compared or filled, and %d of %q are", len(caches), names)
	}
	return caches
}

// Keys lists the keys that match a Redis pattern, on every master, sorted.
func (e *Env) Keys(pattern string) (keys []string) {
	e.t.Helper()
	var mu sync.Mutex
	list := func(ctx context.Context, master *redis.Client) error {
		found, err := master.Keys(ctx, pattern).Result()
		mu.Lock()
		defer mu.Unlock()
		keys = append(keys, found...)
		return err
	}
	if cluster, ok := e.Redis.(*redis.ClusterClient); ok {
		testserver.Must(e.t, cluster.ForEachMaster(context.Background(), list))
	} else {
		testserver.Must(e.t, list(context.Background(), e.Redis.(*redis.Client)))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Value is the string at a key, or "" if there is none.
func (e *Env) Value(key string) string {
	e.t.Helper()
	value, err := e.Redis.Get(context.Background(), key).Result()
	if !errors.Is(err, redis.Nil) {
		testserver.Must(e.t, err)
	}
	return value
}
