package filterbuild

import (
	"testing"
	"time"

	"github.com/cachesync/cachesync/internal/roster"
)

func TestBuildsThatAreAlwaysWantedThinOut(t *testing.T) {
	for _, took := range []time.Duration{time.Millisecond, time.Second, time.Minute} {
		var s schedule
		start := time.Unix(0, 0)
		now, builds := start, 0
		for ; now.Sub(start) < time.Hour; now = now.Add(roster.LookEvery) {
			if s.due(now) {
				s.ran(now, now.Add(took))
				now, builds = now.Add(took), builds+1
			}
		}
		if builds > 70 || time.Duration(builds)*took > time.Hour/4 || builds < 10 {
			t.Errorf("%d builds of %s in an hour", builds, took)
		}
		now = now.Add(time.Hour)
		if s.ran(now, now); s.rest != shortestRest {
			t.Errorf("after a quiet hour the rest is %s", s.rest)
		}
	}
}
