package cache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestFillsRacingWritesLeaveNothingStale(t *testing.T) {
	t.Parallel()
	for name, masters := range map[string]int{"server": 0, "cluster": 3} {
		t.Run(name, func(t *testing.T) {
			e := start(t, "hot: {per_second: 1, copies: 2}", harness.Setup{Masters: masters})
			apps := []*app{open(t, e.Node), open(t, e.NewNode("caches: {user: {local: true}}"))}
			readers := e.Repeat(4, 500*time.Microsecond, func(r *rand.Rand) error {
				_, err := apps[r.IntN(len(apps))].users.Get(t.Context(), 1+r.IntN(3))
				if errors.Is(err, ErrNotFound) {
					return nil
				}
				return err
			})
			random, names := rand.New(rand.NewPCG(4, uint64(masters))), map[int]string{1: "Ada", 2: "Bob", 3: "Cy"}
			for round := range 50 {
				for write := range 4 {
					id := 1 + random.IntN(3)
					if names[id] = fmt.Sprint(round, "/", write); random.IntN(4) == 0 {
						names[id] = ""
						e.SQL("DELETE FROM users WHERE id = ?", id)
					} else {
						e.SQL("REPLACE INTO users VALUES (?, ?)", id, names[id])
					}
				}
				for _, a := range apps {
					a.wait()
					for read := range 18 { // enough to meet each copy
						a.want(1+read%3, names[1+read%3])
					}
				}
			}
			readers.Stop()
			if apps[1].users.Stats().LocalHits == 0 || apps[0].users.Stats().RedisHits == 0 {
				t.Fatal("a tier was never read")
			}
			e.WantRight()
		})
	}
}

func TestACommitHeldBackBySemiSync(t *testing.T) {
	e := start(t, "local: true", harness.Setup{PrivateMySQL: true})
	a := open(t, e.Node)
	release := e.DB.HoldCommit(t, "UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wantLocal(1, "Ada")
	release()
	a.wait()
	a.wantLocal(1, "Eve")
	e.WantRight()
}

// The steps: a load reads the old row; the row changes, and that is waited for; a second caller misses.
func TestAReadDoesNotTakeALoadFromBeforeIt(t *testing.T) {
	e := start(t, "", harness.Setup{})
	node := e.NewNode("")
	proxy := node.ProxyRedis()
	a := open(t, node)
	var early, late errgroup.Group
	proxy.HoldAt(t, "Ada", func() { a.crowd(&early, 1, 1, "Ada") })
	e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
	a.wait()
	a.crowd(&late, 1, 1, "Eve")
	proxy.Release()
	testserver.Must(t, errors.Join(early.Wait(), late.Wait()))
	e.WantRight()
}
