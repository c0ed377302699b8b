package cache

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestWithTheDaemonDeadNothingOldIsServed(t *testing.T) {
	const bound = 2 * time.Second
	e := start(t, "local: true, max_staleness: 2s, null_ttl: 1h", harness.Setup{})
	apps := []*app{open(t, e.Node), open(t, e.Node)}
	unbounded := open(t, e.NewNode("caches: {user: {max_staleness: never}}"))
	for _, a := range apps {
		a.wantLocal(1, "Ada")
		a.wantLocal(4, "")
	}
	unbounded.wantLocal(1, "Ada")
	e.Kill()
	for _, name := range []string{"Eve", "Fay"} { // the second time, what is old was loaded while behind
		loads, began := apps[0].users.Stats().Loads+apps[1].users.Stats().Loads, time.Now()
		e.SQL("REPLACE INTO users VALUES (1, ?), (4, ?)", name, name)
		due := time.Now().Add(bound)
		for read, late := 0, false; !late; read++ {
			late = time.Now().After(due)
			for _, a := range apps {
				if err := errors.Join(a.has(1, name), a.has(4, name)); late {
					testserver.Must(t, err)
				}
			}
			time.Sleep(5 * time.Millisecond)
		}
		loads = apps[0].users.Stats().Loads + apps[1].users.Stats().Loads - loads
		if most := 2 * uint64(1+time.Since(began)/bound); loads > most {
			t.Fatalf("%d loads, want at most %d", loads, most)
		}
	}
	apps[0].until("it to say that it is behind", func() bool { return apps[0].has(1, "Fay") == nil && apps[0].users.Stats().Behind })
	equal(t, e.Value("user:1"), `{"id":1,"name":"Ada"}`)
	unbounded.wantLocal(1, "Ada")

	e.Start()
	for _, a := range append(apps, unbounded) {
		a.wait()
		a.wantLocal(1, "Fay")
	}
}

func TestAnotherDefinitionIsKeptApart(t *testing.T) {
	e := start(t, "", harness.Setup{})
	current := open(t, e.Node)
	other := typed[string](open(t, e.NewNode("caches: {user: {columns: [id]}}")), "user")
	for range 3 {
		text, err := other.Get(t.Context(), 1)
		testserver.Must(t, err)
		equal(t, text, `{"id":1}`)
		current.want(1, "Ada")
	}
	equal(t, other.Stats(), Stats{RedisHits: 1, Misses: 2, Loads: 2, Behind: true})
	e.WantRight()
}

func TestWithoutRedisReadsGoToMySQL(t *testing.T) {
	e := start(t, "", harness.Setup{})
	node := e.NewNode("")
	proxy := node.ProxyRedis()
	a := open(t, node)
	a.want(1, "Ada")
	recovered := func() {
		hits := a.users.Stats().RedisHits
		a.until("a hit", func() bool { return a.has(1, "Ada") == nil && a.users.Stats().RedisHits > hits })
	}

	proxy.Silence()
	for range 200 { // with a timeout each, these would outlast the test
		a.want(1, "Ada")
	}
	equal(t, a.users.Stats().Bypassed, 200)
	proxy.Release()
	recovered()

	proxy.Retarget("")
	proxy.Cut()
	a.want(2, "Bob")
	open(t, node).want(9, "")
	proxy.Retarget(e.RedisServer.Addr)
	recovered()

	testserver.Must(t, e.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
	bypassed := a.users.Stats().Bypassed
	a.want(3, "Cy")
	a.want(1, "Ada")
	equal(t, a.users.Stats().Bypassed-bypassed, 1)

	_, err := Open(t.Context(), e.NewNode(`redis: {url: "redis://nobody:wrong@`+e.RedisServer.Addr+`"}`).ConfigFile())
	if err == nil || !strings.Contains(err.Error(), "refused the user or password") {
		t.Fatal(err)
	}
}

func TestWithoutMySQLHitsGoOnAndMissesFail(t *testing.T) {
	e := start(t, "", harness.Setup{})
	node := e.NewNode("")
	proxy := node.ProxyMySQL()
	a := open(t, node)
	a.want(1, "Ada")
	proxy.Retarget("")
	proxy.Cut()
	e.SQL("UPDATE users SET name = 'Eve' WHERE id = 1")
	e.Wait()
	open(t, e.Node).want(1, "Eve")
	testserver.Must(t, a.reader.CatchUp(t.Context()))
	a.want(1, "Eve")

	// A process that has never read MySQL's clock cannot tell how old Redis is.
	late := open(t, node)
	for _, err := range []error{a.has(2, "Bob"), late.has(1, "Eve")} {
		if err == nil || errors.Is(err, ErrNotFound) {
			t.Fatalf("got %v, want MySQL's error", err)
		}
	}
	node.Override("caches: {user: {max_staleness: never}}")
	open(t, node).want(1, "Eve")

	proxy.Retarget(e.DB.Server.Addr)
	e.Eventually("a load", func() error { return errors.Join(a.has(2, "Bob"), late.has(1, "Eve")) })
}

func TestAnIdleClientIsSilent(t *testing.T) {
	e := start(t, "local: true, hot: true", harness.Setup{})
	a := open(t, e.Node)
	a.wantLocal(1, "Ada")
	e.Stop()
	testserver.Eventually(t, "every connection to lie idle", func() error {
		for client := range strings.Lines(e.Redis.ClientList(t.Context()).Val()) {
			if strings.Contains(client, "cmd=client|list") || strings.Contains(client, "cmd=subscribe") {
				continue
			}
			if strings.Contains(client, " idle=0 ") || strings.Contains(client, " idle=1 ") || strings.Contains(client, " idle=2 ") {
				return fmt.Errorf("not %s", client)
			}
		}
		return nil
	})
	a.want(1, "Ada")
	equal(t, a.queries(), 1) // its old view of the stream was renewed, not taken for lag
}
