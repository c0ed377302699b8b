package sink

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// A fence is a hash. Its fields are evicted or rolled back together, so a cause
// is never lost while the progress that passed it remains.
const (
	progressField = "progress"
	termField     = "term"
	filtersField  = "filters"
	causePrefix   = "cause:" // then the cache's fingerprint: the latest cause
	sincePrefix   = "since:" // then the same: the oldest cause that is not swept
	steadyFields  = 2        // the fields of a fence that has no causes and no filters
)

func (s *Sink) fenceKey(anchor string, partition int) string {
	return s.bookKey("fence", anchor+strconv.Itoa(partition))
}

// Progress is how far a partition has been applied.
type Progress struct {
	// Stamp rises with every batch, whoever writes it, so a fence's value never recurs.
	Stamp int64 `json:"stamp"`

	Place  checkpoint.Place      `json:"place"`
	Mark   checkpoint.Checkpoint `json:"mark"`             // the last one at or before Place
	Offset int64                 `json:"offset,omitempty"` // of the next Kafka record

	// Furthest is set while a rewind on a cluster repeats what some master has applied: up to this place.
	Furthest checkpoint.Place `json:"furthest,omitzero"`

	// ReplayUntil is set while changes may be replays, and so only delete: until a mark reaches this time.
	ReplayUntil time.Time `json:"replay_until,omitzero"`
}

// Cause says that a cache must be swept.
type Cause struct {
	Cache  checkpoint.Cache `json:"cache"`
	Reason string           `json:"reason"`
	Stamp  int64            `json:"stamp"` // of the batch that raised it

	Only Patterns `json:"only,omitempty"` // nil for every key

	// NoNewKeys says that rows have only changed or gone, so the cache's filter still holds.
	NoNewKeys bool `json:"-"`

	// RightAsOf is the time of the last mark before the cause, or zero if the cache was never known to be right.
	RightAsOf time.Time `json:"-"`
}

// Since says that every cause before a stamp is swept, and that the cache was right at a time on MySQL's clock.
type Since struct {
	Stamp int64     `json:"stamp"`
	Time  time.Time `json:"time"`
}

// Pending is a cause that is not swept yet.
type Pending struct {
	Cause
	Since Since

	stored string // the cause as Redis holds it
}

// Fence is what one master holds about one partition. It is shared, and must not be changed.
type Fence struct {
	Partition int
	Progress
	Term    *checkpoint.Term
	Pending map[string]Pending // by the cache's fingerprint

	key    string
	stored string // the progress as Redis holds it

	filters       []*Filter
	storedFilters string
}

// askFence queues a read of the fields that every batch depends on. The result gives them once the pipeline has run.
func askFence(ctx context.Context, pipe redis.Pipeliner, key string) func() (progress, filters string) {
	reply := pipe.HMGet(ctx, key, progressField, filtersField)
	return func() (progress, filters string) {
		progress, _ = reply.Val()[0].(string)
		filters, _ = reply.Val()[1].(string)
		return progress, filters
	}
}

// behind reports whether f has applied less than other.
func (f *Fence) behind(other *Fence) bool {
	if order := f.Place.Compare(other.Place); order != 0 {
		return order < 0
	}
	return f.Stamp < other.Stamp
}

// readFence returns nil if a master has no fence for the partition.
func (s *Sink) readFence(ctx context.Context, anchor string, partition int) (*Fence, error) {
	key := s.fenceKey(anchor, partition)
	fields, err := s.client.HGetAll(ctx, key).Result()
	if err != nil {
		return nil, explain(err)
	}
	return s.parseFence(key, partition, fields)
}

// steadyFence parses a fence without its causes. Several jobs look at the fences between two batches, so the last is remembered.
func (s *Sink) steadyFence(key string, partition int, progress, filters string) (*Fence, error) {
	if last, ok := s.steady.Load(key); ok {
		if f := last.(*Fence); f.stored == progress && f.storedFilters == filters {
			return f, nil
		}
	}
	f, err := s.parseFence(key, partition, map[string]string{progressField: progress, filtersField: filters})
	if f != nil && f.Term != nil {
		s.steady.Store(key, f)
	}
	return f, err
}

// parseFence reads a fence's fields. It returns nil if there are none. The term
// field may be left out, in which case Term is nil unless it was parsed before.
func (s *Sink) parseFence(key string, partition int, fields map[string]string) (*Fence, error) {
	if fields[progressField] == "" {
		return nil, nil
	}
	f := &Fence{Partition: partition, key: key, stored: fields[progressField], storedFilters: fields[filtersField]}
	err := checkpoint.Decode([]byte(f.stored), &f.Progress)
	if err == nil {
		f.Term, err = s.parseTerm(f.Place.Term, fields[termField])
	}
	if err == nil {
		f.filters, err = parseFilters(f.storedFilters)
	}
	for field, value := range fields {
		fingerprint, ok := strings.CutPrefix(field, causePrefix)
		if !ok || err != nil {
			continue
		}
		pending := Pending{stored: value}
		if err = checkpoint.Decode([]byte(value), &pending.Cause); err == nil {
			err = checkpoint.Decode([]byte(fields[sincePrefix+fingerprint]), &pending.Since)
		}
		if f.Pending == nil {
			f.Pending = map[string]Pending{}
		}
		f.Pending[fingerprint] = pending
	}
	if err != nil {
		return nil, fmt.Errorf("the Redis key %s: %w", key, err)
	}
	return f, nil
}

const rememberedTerms = 8

func (s *Sink) parseTerm(number uint64, stored string) (*checkpoint.Term, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if term := s.terms[number]; term != nil || stored == "" {
		return term, nil
	}
	term := new(checkpoint.Term)
	if err := checkpoint.Decode([]byte(stored), term); err != nil {
		return nil, err
	}
	if len(s.terms) >= rememberedTerms {
		clear(s.terms)
	}
	s.terms[number] = term
	return term, nil
}
