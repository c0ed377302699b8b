package warm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cachesync/cachesync/sink"
)

const (
	fullPercent = 90      // of maxmemory. The rest is for the chunks under way, and for readers.
	chunkBytes  = 1 << 20 // bounds a worker's memory, and how long a fill holds Redis up
	chunkShare  = 256     // a chunk is also no more than this part of maxmemory
)

// fullError says that Redis has no room for a warm-up.
type fullError struct{ error }

func isFull(err error) bool {
	_, full := errors.AsType[fullError](err)
	return full || sink.IsFull(err)
}

// memory keeps warm-up from filling Redis. That would refuse the stream's writes, or evict keys that are being read.
type memory struct {
	sink  *sink.Sink
	limit atomic.Int64 // the least maxmemory of any master; 0 for none
	asked atomic.Pointer[time.Time]
}

// room returns how many bytes a chunk may have.
func (m *memory) room(ctx context.Context) (int64, error) {
	var err error
	if m.asked.Load() == nil {
		_, err = m.look(ctx)
	}
	if limit := m.limit.Load(); limit > 0 {
		return min(chunkBytes, limit/chunkShare), err
	}
	return chunkBytes, err
}

// check returns a fullError if no more may be stored.
func (m *memory) check(ctx context.Context) error {
	if asked := m.asked.Load(); asked != nil && m.limit.Load() == 0 && time.Since(*asked) < time.Second {
		return nil
	}
	servers, err := m.look(ctx)
	for _, s := range servers {
		if s.MaxMemory > 0 && s.Used > s.MaxMemory/100*fullPercent {
			return fullError{fmt.Errorf("stopped before %s runs out of memory: it uses %s of its maxmemory of %s, and warm-up leaves the last %d%% free; "+
				"raise maxmemory, or warm fewer rows with `where` or `keys`",
				strings.TrimSpace("Redis "+s.Addr), humanize.IBytes(uint64(s.Used)), humanize.IBytes(uint64(s.MaxMemory)), 100-fullPercent)}
		}
	}
	return err
}

func (m *memory) look(ctx context.Context) ([]sink.Server, error) {
	servers, err := m.sink.Servers(ctx)
	if err != nil {
		return nil, err
	}
	var limit int64
	for _, s := range servers {
		if s.MaxMemory > 0 && (limit == 0 || s.MaxMemory < limit) {
			limit = s.MaxMemory
		}
	}
	m.limit.Store(limit)
	m.asked.Store(new(time.Now()))
	return servers, nil
}
