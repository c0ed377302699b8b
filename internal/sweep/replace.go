package sweep

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/fill"
)

const (
	sampledKeys = 16
	// A smaller chunk saves too little to pay for its sample.
	leastReplaced = 16 * sampledKeys
	// streamPatience is short, since wrong keys stay in Redis meanwhile.
	streamPatience = 250 * time.Millisecond
)

// newReplacer returns a filler that stores nothing unless the stream soon passes what it read. See letStreamPass.
func (s *Sweeper) newReplacer(t *target) *fill.Filler {
	return &fill.Filler{Cache: &t.cache.Definition, Source: s.source, Sink: s.sink, BeforeStore: func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, streamPatience)
		defer cancel()
		_, err := await.Stream(ctx, s.source, s.sink)
		return err
	}}
}

// replace is a short cut for a rewrite cache whose keys all seem to differ, as after a column is
// added: it loads them once and in place, rather than to compare and again to reload. It reports
// whether every key was replaced. If not, for whatever reason, they must be compared.
func (s *Sweeper) replace(ctx context.Context, t *target, keys []string) bool {
	if t.replacer == nil || len(keys) < leastReplaced {
		return false
	}
	sample, _ := compare(ctx, s.sink, t.binding, keys[:sampledKeys], noneMarked)
	outdated := 0
	for _, d := range sample {
		if d.hasRow {
			outdated++
		}
	}
	if outdated < sampledKeys*3/4 {
		return false
	}
	result, err := t.replacer.Fill(ctx, keys)
	return err == nil && result.Stored == len(keys)
}
