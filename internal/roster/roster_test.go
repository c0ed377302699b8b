package roster

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/sink"
)

func TestADutyRestsWhileNoCacheCallsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(nil, health.NewMonitor(slog.New(slog.DiscardHandler)))
		var looks atomic.Int64
		go func() {
			_ = r.Keep(t.Context(), Duty{
				Needs: func(c checkpoint.Cache) bool { return c.Rewrites() },
				Look:  func(context.Context, *health.Job) (bool, error) { looks.Add(1); return false, nil },
			})
		}()
		rewriting := &checkpoint.Term{Number: 1, Caches: []checkpoint.Cache{{Definition: config.Definition{Mode: config.Rewrite}}}}
		plain := &checkpoint.Term{Number: 2}
		for _, step := range []struct {
			name   string
			fences []*sink.Fence // the last has the newest term
			rests  bool
		}{
			{"no cache rewrites", []*sink.Fence{{Term: plain}}, true},
			{"a cache rewrites", []*sink.Fence{{Term: rewriting}}, false},
			{"it is gone again", []*sink.Fence{{Term: plain}}, true},
			{"a partition is still in its term", []*sink.Fence{{Term: rewriting}, {Term: plain}}, false},
		} {
			synctest.Wait()
			looks.Store(0)
			r.see(&sink.State{Term: step.fences[len(step.fences)-1].Term, Fences: step.fences, Whole: true})
			if synctest.Wait(); looks.Load() == 0 {
				t.Errorf("%s: the news did not end the rest", step.name)
			}
			time.Sleep(time.Minute) // on the test's own clock
			if n := looks.Load(); n < 10 || step.rests != (n < 30) {
				t.Errorf("%s: %d looks in a minute", step.name, n)
			}
		}
	})
}
