package source

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestSparingLoadsLeaveHalfOfTheLimit(t *testing.T) {
	s := open(t, "nobody@tcp(127.0.0.1:1)/", func(c *config.MySQL) { c.MaxLoads = 4 }) // a turn needs no connection
	take := func(ctx context.Context) func() {
		release, err := s.Turn(ctx)
		testserver.Must(t, err)
		return release
	}
	sparing := Sparing(t.Context())
	first, _ := take(sparing), take(sparing)
	brief, cancel := context.WithTimeout(sparing, 10*time.Millisecond)
	defer cancel()
	if _, err := s.Turn(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a third sparing load got %v", err)
	}
	_, _ = take(t.Context()), take(t.Context())
	first()
	take(sparing)
}
