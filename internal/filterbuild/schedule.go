package filterbuild

import (
	"time"

	"github.com/cachesync/cachesync/internal/roster"
)

const (
	shortestRest = 250 * time.Millisecond
	longestRest  = time.Minute // unless the build itself took long
	restPerWork  = 4
)

// schedule spaces a cache's builds, so that causes that keep coming do not keep MySQL
// busy. The rest after a build is several times as long as the build, and doubles for
// as long as another is wanted straight after it.
type schedule struct {
	rest time.Duration
	next time.Time
}

func (s *schedule) due(now time.Time) bool { return !now.Before(s.next) }

func (s *schedule) ran(started, ended time.Time) {
	if started.Sub(s.next) > s.rest+roster.LookEvery {
		s.rest = 0
	}
	s.rest = max(shortestRest, min(2*s.rest, longestRest), restPerWork*ended.Sub(started))
	s.next = ended.Add(s.rest)
}
