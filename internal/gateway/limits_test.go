package gateway

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func echo(size int) string {
	return fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n%s\r\n", size, strings.Repeat("x", size))
}

func TestABadRequestEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	f := start(t)
	bystander := f.dial()
	for request, problem := range map[string]string{
		"*1\r\n$-5\r\n":            "invalid length",
		"*100001\r\n":              "limited to 100000 arguments",
		"*1\r\n$99999999999\r\n":   "limited to 16777216 bytes",
		echo(16 << 20):             "limited to 16777216 bytes", // sent whole before the reply is read
		"GET \"user:1\r\nPING\r\n": "unbalanced quotes",
	} {
		f.dial().send("GET user:0\r\n"+request).want("$-1", "-ERR Protocol error: …"+problem).wantClosed()
		bystander.ask("PING", "+PONG")
	}
}

func TestRequestsAtTheLimits(t *testing.T) {
	t.Parallel()
	const size = 16<<20 - len("*2\r\n$4\r\nECHO\r\n$16777216\r\n\r\n")
	f := start(t)
	f.dial().send(echo(size)).want(fmt.Sprint("$", size), "xxx…").
		send("*100000\r\n$6\r\nEXISTS\r\n" + strings.Repeat("$6\r\nuser:1\r\n", 99_999)).want(":99999")
	f.await("an idle client to hold nothing", func(s Stats) bool { return s.HeldBytes == 0 })
}

func TestABrowsersPostIsDropped(t *testing.T) {
	t.Parallel()
	f, redis := start(t), sharedRedis(t).Client
	testserver.Must(t, redis.Set(t.Context(), "html:9", "kept", 0).Err())
	w := f.dial().send("POST / HTTP/1.1\r\nHost: " + f.addr + "\r\nContent-Type: text/plain\r\nContent-Length: 12\r\n\r\nDEL html:9\r\n")
	w.wantClosed()
	if got := redis.Get(t.Context(), "html:9"); got.Val() != "kept" {
		t.Errorf("the body was run: %v", got)
	}
}

func TestTooManyConnections(t *testing.T) {
	t.Parallel()
	f := start(t, func(_ *config.Config, l *limits) { l.connections = 2 })
	first, second := f.dial().ask("PING", "+PONG"), f.dial().ask("PING", "+PONG")
	f.dial().ask("PING", "-ERR max number of clients reached").wantClosed()
	testserver.Must(t, first.Close())
	f.await("two to leave", func(s Stats) bool { return s.Connections == 1 })
	f.dial().ask("PING", "+PONG")
	second.ask("PING", "+PONG")
}

func TestClientsShareABoundOnMemory(t *testing.T) {
	t.Parallel()
	const shared = 1 << 20
	f := start(t, func(_ *config.Config, l *limits) { l.shared = shared })
	w := f.dial()
	w.ask("MGET page:1 page:2 page:3 page:4 page:5", "-OOM …")
	for range 20 {
		w.send("GET page:1\r\nGET page:2\r\n") // far more than the bound, but not at once
	}
	for range 40 {
		w.want("$…", `{"id":…`)
	}

	hoarder := f.dial().send(echo(400_000)[:300_000])
	f.await("the hoarder to hold its request", func(s Stats) bool { return s.HeldBytes > 400_000 && s.HeldBytes < 500_000 })
	f.dial().send(echo(400_000)).want("-OOM …").wantClosed()
	testserver.Must(t, hoarder.Close())
	f.await("the memory to come back", func(s Stats) bool { return s.HeldBytes == 0 })
	w.send(echo(400_000)).want("$400000", "xxx…")
}

func TestSmallRequestsNeedNoSharedMemory(t *testing.T) {
	t.Parallel()
	w := start(t, func(_ *config.Config, l *limits) { l.shared = 0 }).dial()
	w.send(strings.Repeat("MGET user:1 card:2\r\n", 300))
	for range 300 {
		w.want("*2", "$32", userJSON(1), "$32", userJSON(2))
	}
}

func TestAPipelineThatIsSentWholeBeforeItIsRead(t *testing.T) {
	t.Parallel()
	const requests, size = 3000, 8000 // more than the kernel holds, each way
	w := start(t).dial().send(strings.Repeat(echo(size), requests) + "PING\r\n")
	_, err := io.CopyN(io.Discard, w.replies, requests*int64(len("$8000\r\n\r\n")+size))
	testserver.Must(t, err)
	w.want("+PONG")
}

func TestSlowClientsAreDropped(t *testing.T) {
	t.Parallel()
	f := start(t, withPassword, func(_ *config.Config, l *limits) { l.patience = 2 * time.Second })
	logIn := func() *wire { return f.dial().ask("AUTH sesame", "+OK") }
	idle, silent, halfway := logIn(), f.dial(), logIn().send("*2\r\n$3\r\nGET")
	logIn().send(strings.Repeat("GET page:1\r\n", 100)) // and never reads

	silent.want("-ERR …in time").wantClosed()
	halfway.want("-ERR …in time").wantClosed()
	f.await("all but the idle client to be dropped", func(s Stats) bool { return s.Connections == 1 && s.HeldBytes == 0 })
	idle.ask("PING", "+PONG")
}

func TestStoppingFinishesRequestsUnderWay(t *testing.T) {
	t.Parallel()
	f := start(t)
	idle, halfway := f.dial().ask("PING", "+PONG"), f.dial().send("PING\r\nGET us").want("+PONG")
	waiting := f.dial().send("PING\r\nCS.WAIT 500\r\n").want("+PONG").send("GET user:2\r\n")
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(f.stop)

	idle.wantClosed()
	halfway.ask("er:1", "$32", userJSON(1)).wantClosed()
	waiting.want("-TIMEOUT …", "$32", userJSON(2)).wantClosed()
	if _, err := net.Dial("tcp", f.addr); err == nil {
		t.Error("it still takes connections")
	}
}

func TestStoppingHasABound(t *testing.T) {
	t.Parallel()
	f := start(t, func(_ *config.Config, l *limits) { l.drain, l.patience = time.Millisecond, time.Hour })
	halfway := f.dial().send("PING\r\nGET us").want("+PONG")
	f.dial().send("PING\r\nCS.WAIT 600000\r\n").want("+PONG")
	f.stop()
	halfway.wantClosed()
}
