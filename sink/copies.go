package sink

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
)

// A copy of a hot key lives in another slot of a cluster, and is its own side key: it
// holds a lease, and then what the key itself held after that lease was taken. Whatever
// changes a key deletes its copies afterwards. So a copy of the old value is deleted,
// or its lease is, or else its lease came late enough to see the new value.
const (
	copyMark      = "C1"
	copyLife      = 5 * time.Second // so copies go soon after a key has cooled
	copyLeaseLife = time.Second     // nobody waits for it
)

func (s *Sink) copyPrefix() string { return s.bookKey("c", "") }

// copyKey names the n-th copy. A key and its copies are evenly spaced among the slots, and so among the masters.
func (s *Sink) copyKey(cache *config.Definition, key string, n int) string {
	return s.copyPrefix() + slotTag((slotOf(key)+n*slotCount/(cache.Copies+1))%slotCount) + key
}

func (s *Sink) appendCopyKeys(dst []string, cache *config.Definition, key string) []string {
	for n := 1; n <= cache.Copies && s.cluster != nil; n++ {
		dst = append(dst, s.copyKey(cache, key, n))
	}
	return dst
}

// DeleteCopies must follow any change to the keys themselves.
func (s *Sink) DeleteCopies(ctx context.Context, cache *config.Definition, keys []string) error {
	var copies []string
	for _, key := range keys {
		copies = s.appendCopyKeys(copies, cache, key)
	}
	return s.unlink(ctx, copies)
}

// DeleteCopies deletes the copies of every key that owns accepts. It comes after the
// values are put right, and finds also the copies that have outlived their key.
func (p *Pass) DeleteCopies(ctx context.Context, owns func(key string) bool) error {
	if p.sink.cluster == nil {
		return nil
	}
	return p.scan(ctx, p.sink.copyPrefix(), func(copies []string) error {
		return p.sink.unlink(ctx, slices.DeleteFunc(copies, func(name string) bool {
			_, key, _ := strings.Cut(name, "}")
			return !owns(key)
		}))
	})
}

func (l *Lookup) settleCopy() bool {
	held, _ := l.held.Val().(string)
	l.Value, l.Found = parseValue(held, copyMark)
	return l.Found
}

// fillCopies answers lookups whose copies were missing from the keys themselves, and makes those copies.
func (s *Sink) fillCopies(ctx context.Context, lookups []*Lookup) error {
	if len(lookups) == 0 {
		return nil
	}
	token := newLeases().token
	names, won := make([]string, len(lookups)), make([]*redis.BoolCmd, len(lookups))
	err := s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for i, l := range lookups {
			names[i] = s.copyKey(l.View.Cache, l.Key, l.Copy)
			won[i] = pipe.SetNX(ctx, names[i], token, copyLeaseLife)
			l.Copy, l.Timed = 0, true
		}
	})
	if err == nil || IsFull(err) {
		err = s.Read(ctx, lookups)
	}
	if err != nil {
		return err
	}
	var calls []call
	for i, l := range lookups {
		if !won[i].Val() {
			continue
		}
		var commands []command
		if l.Found && !l.noted && !l.Due {
			life := shorter(int64((l.Fresh+time.Millisecond-1)/time.Millisecond), copyLife.Milliseconds())
			commands = append(commands, setCommand(names[i], appendValue([]byte(copyMark), l.Value), life))
		}
		calls = append(calls, call{[]string{names[i], names[i]}, appendCommands([]any{token, false}, commands)})
	}
	_, _ = s.runAll(ctx, fillScript, calls) // the lookups are answered, with or without copies
	return nil
}
