package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cachesync/cachesync/internal/testserver"
)

// Node is one machine of a deployment: a configuration file, a data directory, ports, and at times a daemon.
// Commands may be run from any goroutine; the daemon belongs to one.
type Node struct {
	Dir     string   // its working directory
	DataDir string   // data_dir
	Listen  string   // host:port of /healthz and the console
	Gateway string   // host:port, if Setup.Gateway
	Environ []string // added to the environment of the daemon and commands
	Program string   // the binary, if not one built from this checkout

	Process *testserver.Process // the daemon, as last launched

	t         testserver.T
	env       *Env
	overrides []document
	logs      []testserver.Log // one per launch
}

// NewNode adds a node, not yet started, whose configuration differs by the YAML in overrides.
func (e *Env) NewNode(overrides string) *Node {
	e.t.Helper()
	n := &Node{t: e.t, env: e, Dir: testserver.TempDir(e.t), Listen: testserver.FreeAddr(e.t)}
	n.DataDir = filepath.Join(n.Dir, "data")
	own := document{"listen": n.Listen, "data_dir": n.DataDir}
	if e.gateway {
		n.Gateway = testserver.FreeAddr(e.t)
		own["gateway"] = document{"listen": n.Gateway}
	}
	n.overrides = []document{own, parse(e.t, overrides)}
	e.t.Cleanup(n.finish)
	return n
}

func (n *Node) finish() {
	if n.Process == nil {
		return
	}
	n.Kill()
	for i, log := range n.logs {
		if text := log.Text(); strings.Contains(text, raceReport) || strings.Contains(text, "\ngoroutine ") {
			n.t.Fatalf("daemon %s, launch %d:\n%s", n.Listen, i+1, text)
		}
		if n.t.Failed() && i >= len(n.logs)-4 {
			n.t.Logf("daemon %s, launch %d:\n%s", n.Listen, i+1, log.Tail(40))
		}
	}
}

// Launch starts `cachesync run args...`, and does not wait for it.
func (n *Node) Launch(args ...string) {
	n.t.Helper()
	if n.Process != nil && !n.Process.Exited() {
		n.t.Fatalf("the daemon is already running")
	}
	log := testserver.Log(filepath.Join(n.Dir, fmt.Sprintf("daemon-%d.log", len(n.logs)+1)))
	n.logs = append(n.logs, log)
	n.Process = log.Spawn(n.t, n.Command(append([]string{"run"}, args...)...))
}

// Start launches the daemon and waits until it is ready. A cache's first sweep may still be running: see Wait.
func (n *Node) Start(args ...string) {
	n.t.Helper()
	n.Launch(args...)
	n.AwaitHTTP("/readyz", http.StatusOK)
}

// Kill is kill -9.
func (n *Node) Kill() { n.Process.Kill(n.t) }

// Stop sends SIGTERM, after which the daemon must exit 0.
func (n *Node) Stop() {
	n.t.Helper()
	if state := n.Process.Stop(n.t); !state.Success() {
		n.t.Fatalf("after SIGTERM: %v", state)
	}
}

// Freeze suspends the daemon.
func (n *Node) Freeze() {
	n.t.Helper()
	n.Process.Freeze(n.t)
}

// Thaw resumes it.
func (n *Node) Thaw() {
	n.t.Helper()
	n.Process.Thaw(n.t)
}

// PeakMemory is the most that the running daemon has had resident, in MiB. It needs Linux.
func (n *Node) PeakMemory() float64 {
	n.t.Helper()
	peak, err := PeakMemoryOf(n.Process.PID())
	testserver.Must(n.t, err)
	return peak
}

// PeakMemoryOf is PeakMemory for any process that is still running.
func PeakMemoryOf(pid int) (float64, error) {
	// The figure from wait4 would not do: it starts at the size of the process that forked.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes / 1024, err
}

// Logs is what the daemon has logged since it was last launched.
func (n *Node) Logs() string { return n.logs[len(n.logs)-1].Text() }

var resyncLine = regexp.MustCompile(`msg="?resync.*`)

// Resyncs returns the lines of Logs that tell of a resync.
func (n *Node) Resyncs() []string { return resyncLine.FindAllString(n.Logs(), -1) }

// AwaitLog waits until one line of Logs holds all the texts, in any case.
func (n *Node) AwaitLog(texts ...string) {
	n.t.Helper()
	n.await(fmt.Sprintf("%q in the log", texts), func() error {
	lines:
		for line := range strings.Lines(strings.ToLower(n.Logs())) {
			for _, text := range texts {
				if !strings.Contains(line, strings.ToLower(text)) {
					continue lines
				}
			}
			return nil
		}
		return io.EOF
	})
}

// HTTP gets a path from the daemon. With no answer, the status is 0 and the body says why.
func (n *Node) HTTP(path string) (status int, body string) {
	client := http.Client{Timeout: testserver.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + n.Listen + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// AwaitHTTP waits until a path answers with that status.
func (n *Node) AwaitHTTP(path string, want int) {
	n.t.Helper()
	n.await(fmt.Sprintf("%s to answer %d", path, want), func() error {
		if status, body := n.HTTP(path); status != want {
			return fmt.Errorf("%d %s", status, body)
		}
		return nil
	})
}

// await is Eventually, but gives up as soon as the daemon has exited.
func (n *Node) await(what string, check func() error) {
	n.t.Helper()
	testserver.Eventually(n.t, what, func() error {
		exited := n.Process.Exited()
		err := check()
		if err != nil && exited {
			n.t.Fatalf("waiting for %s, the daemon ended: %v", what, n.Process.Wait(n.t))
		}
		return err
	})
}
