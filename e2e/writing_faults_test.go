package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestIncrementsAreExactThroughFaults(t *testing.T) { incrementThroughFaults(t, 1) }

// incrementThroughFaults has each client repeat a write under one id until it is answered.
// Plain SQL counts its own increments in a second row, in the same statement.
func incrementThroughFaults(t *testing.T, rounds int) {
	t.Parallel()
	setup := writingSetup("behind", "", "buffer: {flush_every: 20ms}")
	setup.PrivateMySQL = true
	e := harness.New(t, setup)
	proxy := e.ProxyMySQL()
	e.Start()
	w := writerOf(t, e.Node)
	var ids atomic.Int64
	buffered := e.Repeat(8, 2*time.Millisecond, func(random *rand.Rand) error {
		command := fmt.Sprintf("CS.ONCE %d HINCRBY item:%d stock 1", ids.Add(1), 2+random.IntN(2))
		for t.Context().Err() == nil && w.say("%s", command)[0] == '-' {
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	})
	plain := e.Repeat(2, 10*time.Millisecond, func(random *rand.Rand) error {
		_, err := e.DB.Exec("UPDATE items SET stock = stock + 1 WHERE id IN (1, ?)", 2+random.IntN(2))
		return err
	})
	kill := func() { e.Kill(); e.Start() }
	loseCommitReply := func() {
		proxy.HoldAt(t, "COMMIT", func() {})
		proxy.Hold(testserver.ToClient)
		before := e.DB.Text(t, "SELECT sequence FROM cachesync.buffers")
		proxy.Pass(testserver.ToServer)
		e.Eventually("the commit", func() error {
			if e.DB.Text(t, "SELECT sequence FROM cachesync.buffers") == before {
				return errors.New("not yet")
			}
			return nil
		})
		proxy.Cut()
	}
	killBeforeCommit := func() {
		proxy.HoldAt(t, "COMMIT", func() {})
		e.Kill()
		e.Launch()
		proxy.Release()
	}
	restartMySQL := func() { e.DB.Server.Kill(t); e.DB.Server.Start(t) }
	for range rounds {
		for _, fault := range []func(){kill, loseCommitReply, killBeforeCommit, restartMySQL, kill, loseCommitReply} {
			buffered.Await(100)
			plain.Await(5)
			fault()
		}
	}
	buffered.Await(100)
	buffered.Stop()
	plain.Stop()
	e.Run("buffer", "flush")
	wantBuffer(t, e.Node, 0, 0)
	sum := e.DB.Text(t, "SELECT SUM(IF(id = 1, 1000 - stock, stock)) FROM items")
	if sum != strconv.FormatInt(ids.Load(), 10) {
		t.Errorf("MySQL has %s of %d increments", sum, ids.Load())
	}
	e.WantRight()
}

func TestFailoverLosesNoWrite(t *testing.T) {
	t.Parallel()
	setup := writingSetup("behind", "", "")
	setup.PrivateMySQL = true
	e := harness.New(t, setup)
	replica, catchUp := replicate(t, e)
	proxy := e.ProxyMySQL()
	e.Start()
	w := writerOf(t, e.Node)
	w.want(`HINCRBY item:2 stock 1`, `1`, `CS.FLUSH`, `OK`)
	catchUp()
	replica.Run(t, "STOP REPLICA")
	w.want(`HINCRBY item:2 stock 10`, `11`, `SET item:4 {"sku":"d"}`, `OK`, `HSET item:3 sku a`, `0`, `CS.FLUSH`, `OK`)

	e.DB.Server.Kill(t)
	w.want(`SET item:5 {"sku":"e","stock":5}`, `OK`)
	e.DB = replica
	proxy.Retarget(replica.Server.Addr)
	w.want(`CS.FLUSH`, `OK`, `HGET item:2 stock`, `11`)
	wantItems(t, e, "1:a:1000 2:b:11 3:c:0 4:d:0 5:e:5")
	wantBuffer(t, e.Node, 0, 1)
	e.WantRight()
}

// registerCall is a call on one row's stock. A row that is absent has the stock -1.
type registerCall struct {
	command string
	n       int
}

var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, input, output any) (bool, any) {
		stock, call := state.(int), input.(registerCall)
		switch {
		case call.command == "SET":
			return output == "OK", call.n
		case call.command == "DEL":
			return output == strconv.Itoa(min(stock+1, 1)), -1
		case stock < 0:
			return output == "<nil>" || output == "-ERR no such row: only SET inserts one", stock
		default:
			return output == strconv.Itoa(stock+call.n), stock + call.n
		}
	},
}

func TestWritingIsLinearizable(t *testing.T) {
	for _, how := range []string{"behind", "through"} {
		t.Run(how, func(t *testing.T) { checkLinearizable(t, how, 1500) })
	}
}

func checkLinearizable(t *testing.T, how string, calls int) {
	t.Parallel()
	e := harness.New(t, writingSetup(how, "local: {size: 1MiB}, filter: bloom", "{buffer: {flush_every: 5ms}, mysql: {load_wait: 1m}}"))
	other := e.NewNode("")
	e.Start()
	other.Start("--roles", "gateway")
	e.Wait()
	gateways := []writer{writerOf(t, e.Node), writerOf(t, other)}
	evictions := e.Repeat(1, 10*time.Millisecond, func(*rand.Rand) error { return e.Redis.Del(t.Context(), "item:2").Err() })

	var mu sync.Mutex
	var history []porcupine.Operation
	var clock atomic.Int64
	load := e.Repeat(6, time.Millisecond, func(random *rand.Rand) error {
		call, text := registerCall{"HGET", 0}, "HGET item:2 stock"
		switch began := int(clock.Load()); random.IntN(40) {
		case 0, 1:
			call, text = registerCall{"SET", 1000 * began}, fmt.Sprintf(`SET item:2 {"stock":%d}`, 1000*began)
		case 2:
			call, text = registerCall{"DEL", 0}, "DEL item:2"
		case 3, 4, 5, 6:
			call, text = registerCall{"HINCRBY", 1}, "HINCRBY item:2 stock 1"
		}
		began := clock.Add(1)
		reply := gateways[random.IntN(2)].say("%s", text)
		ended := clock.Add(1)
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{Input: call, Call: began, Output: reply, Return: ended})
		return nil
	})
	load.Await(calls)
	load.Stop()
	evictions.Stop()
	if !porcupine.CheckOperations(register, history) {
		t.Errorf("this history is not linearizable: %v", history)
	}
	gateways[1].want(`CS.FLUSH`, `OK`)
	e.WantRight()
}
