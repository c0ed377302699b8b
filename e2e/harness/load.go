package harness

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

// Load is work going on in the background.
type Load struct {
	t       testserver.T
	steps   atomic.Int64
	lastErr atomic.Pointer[error]
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Repeat calls step in each of several goroutines, at most once per pause, until Stop or the end of the test.
// Each has its own random numbers, the same in every run. A step may fail, as it will while MySQL is down.
func (e *Env) Repeat(workers int, pause time.Duration, step func(*rand.Rand) error) *Load {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Load{t: e.t, cancel: cancel}
	for range workers {
		random := rand.New(rand.NewPCG(e.seeds.Add(1), 0))
		l.running.Go(func() {
			ticker := time.NewTicker(pause)
			defer ticker.Stop()
			for ; ctx.Err() == nil; <-ticker.C {
				if err := step(random); err != nil {
					l.lastErr.Store(&err)
				} else {
					l.steps.Add(1)
				}
			}
		})
	}
	e.t.Cleanup(l.Stop)
	return l
}

// Await returns after that many more steps have succeeded.
func (l *Load) Await(steps int) {
	l.t.Helper()
	goal := l.steps.Load() + int64(steps)
	testserver.Eventually(l.t, "the load to advance", func() error {
		left := goal - l.steps.Load()
		if err := l.lastErr.Load(); left > 0 && err != nil {
			return fmt.Errorf("%d steps to go: %w", left, *err)
		} else if left > 0 {
			return fmt.Errorf("%d steps to go", left)
		}
		return nil
	})
}

// Stop returns once the last step has.
func (l *Load) Stop() {
	l.cancel()
	l.running.Wait()
}

// Monitor records the commands that a Redis server executes, so a test sees every value that a key ever held.
// The function that it returns ends the recording, and gives MONITOR's lines. A script shows as the commands that
// it ran, without the call.
func Monitor(t testserver.T, server *testserver.Redis) func() []string {
	t.Helper()
	conn, err := net.Dial("tcp", server.Addr)
	testserver.Must(t, err)
	_, err = io.WriteString(conn, "MONITOR\r\n")
	testserver.Must(t, err)
	reader := bufio.NewReader(conn)
	_, err = reader.ReadString('\n')
	testserver.Must(t, err)

	const end = "end of the recording"
	var lines []string
	var recording sync.WaitGroup
	recording.Go(func() {
		for {
			var line string
			if line, err = reader.ReadString('\n'); err != nil || strings.Contains(line, end) {
				return
			}
			if _, command, _ := strings.Cut(line, "] "); !strings.HasPrefix(strings.ToLower(command[:min(5, len(command))]), `"eval`) {
				lines = append(lines, line)
			}
		}
	})
	t.Cleanup(func() {
		_ = conn.Close()
		recording.Wait()
	})
	return func() []string {
		t.Helper()
		testserver.Must(t, server.Client.Echo(context.Background(), end).Err())
		recording.Wait()
		testserver.Must(t, err)
		testserver.Must(t, conn.Close())
		return lines
	}
}
