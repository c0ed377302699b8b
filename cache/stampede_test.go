package cache

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestACrowdOnAColdKeyCausesOneQuery(t *testing.T) {
	e := start(t, "", harness.Setup{})
	a, b := open(t, e.Node), open(t, e.Node)
	for _, cold := range []user{{1, "Ada"}, {9, ""}} {
		unlock := lockUsers(t, e, a, b)
		before := a.queries() + b.queries()
		var group errgroup.Group
		a.crowd(&group, 100, cold.ID, cold.Name)
		b.crowd(&group, 100, cold.ID, cold.Name)
		blockedLoad(e)
		unlock()
		testserver.Must(t, group.Wait())
		equal(t, a.queries()+b.queries()-before, 1)
	}
}

func TestACrowdOutlastsItsFirstCaller(t *testing.T) {
	e := start(t, "", harness.Setup{})
	a, b := open(t, e.Node), open(t, e.Node)
	for id, name := range map[int]string{1: "Ada", 2: "Bob"} {
		unlock := lockUsers(t, e, a, b)
		ctx, cancel := context.WithCancel(t.Context())
		first := make(chan error, 1)
		go func() {
			_, err := a.users.Get(ctx, id)
			first <- err
		}()
		connection := blockedLoad(e)
		var group errgroup.Group
		a.crowd(&group, 100, id, name)
		b.crowd(&group, 100, id, name)
		cancel()
		wantError(t, <-first, context.Canceled)
		if id == 2 { // and its query fails
			e.SQL(fmt.Sprint("KILL ", connection))
		}
		unlock()
		testserver.Must(t, group.Wait())
	}
}

func TestADeadHolderIsPassedOver(t *testing.T) {
	e := start(t, "", harness.Setup{Config: "mysql: {load_wait: 5s}"}) // half of a lease's life
	node := e.NewNode("")
	proxy := node.ProxyRedis()
	dying, b := open(t, node), open(t, e.Node)
	unlock := lockUsers(t, e, dying, b)
	before := b.queries()
	var doomed, group errgroup.Group
	dying.crowd(&doomed, 1, 1, "Ada")
	blockedLoad(e)
	proxy.Retarget("")
	proxy.Cut()
	b.crowd(&group, 200, 1, "Ada")
	unlock()
	testserver.Must(t, group.Wait())
	equal(t, b.queries()-before, 1)
	testserver.Must(t, doomed.Wait()) // what it read is good, though it could not store it
}

func TestALivingHolderIsWaitedForUntilBusy(t *testing.T) {
	e := start(t, "", harness.Setup{Config: "mysql: {load_wait: 4s}"})
	a, b := open(t, e.Node), open(t, e.Node)
	unlock := lockUsers(t, e, a, b)
	before := b.queries()
	var own, others errgroup.Group
	a.crowd(&own, 1, 1, "Ada")
	blockedLoad(e)
	for _, other := range []*app{a, b} {
		others.Go(func() error {
			if err := other.has(1, "Ada"); !errors.Is(err, ErrBusy) {
				return errors.Join(err, errors.New("want busy"))
			}
			return nil
		})
	}
	testserver.Must(t, others.Wait())
	unlock()
	testserver.Must(t, own.Wait())
	b.want(1, "Ada")
	equal(t, b.queries(), before)
}

func TestAnAvalancheStaysUnderTheLoadLimit(t *testing.T) {
	const keys, callers, perSecond = 100_000, 250, 100
	e := start(t, "", harness.Setup{Config: "mysql: {load_wait: 60s, max_loads: 2, max_loads_per_second: 100}"})
	digits := "(SELECT 0 d UNION SELECT " + strings.Join(strings.Split("123456789", ""), " UNION SELECT ") + ")"
	e.DB.Session(t).Run(t, strings.ReplaceAll(`SET sql_log_bin = 0; INSERT INTO users
		SELECT 10 + a.d + 10*b.d + 100*c.d + 1000*e.d + 10000*f.d, 'x' FROM @ a, @ b, @ c, @ e, @ f`, "@", digits))
	a, began := open(t, e.Node), time.Now()
	var group errgroup.Group
	for caller := range callers {
		group.Go(func() error {
			for first := 10 + caller*keys/callers; first < 10+(caller+1)*keys/callers; first += 20 {
				ids := make([]int, 20)
				for i := range ids {
					ids[i] = first + i
				}
				rows, err := a.users.GetMany(t.Context(), ids)
				if err != nil || rows[19] == nil || rows[19].ID != ids[19] {
					return errors.Join(err, fmt.Errorf("wrong rows from %d", first))
				}
			}
			return nil
		})
	}
	testserver.Must(t, group.Wait())
	if most := 2 + perSecond*time.Since(began).Seconds(); float64(a.queries()) > most || a.queries() > keys/50 {
		t.Fatalf("%d queries; the limit allows %.0f", a.queries(), most)
	}
	equal(t, a.users.Stats().Loads, keys)
}
