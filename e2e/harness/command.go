package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/testserver"
)

var binary = testserver.Shared(func(t testserver.T) string { return Build(t, "cmd/cachesync") })

// Build compiles the program in one of the project's folders, with the race detector if this program has it.
func Build(t testserver.T, folder string) string {
	path := filepath.Join(testserver.TempDir(t), filepath.Base(folder))
	args := []string{"build", "-o", path, "-buildvcs=false", "-ldflags=-w"} // Debug information doubles the link time.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if output, err := exec.Command("go", append(args, "github.com/cachesync/cachesync/"+folder)...).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", folder, err, output)
	}
	return path
}

const raceReport = "WARNING: DATA RACE"

// Command prepares `cachesync args...` in the node's directory. The node's file is in CACHESYNC_CONFIG.
func (n *Node) Command(args ...string) *exec.Cmd {
	n.t.Helper()
	cmd := exec.Command(cmp.Or(n.Program, binary(n.t)), args...)
	cmd.Dir = n.Dir
	cmd.Env = slices.Concat(testserver.Environ(), []string{"CACHESYNC_CONFIG=" + n.ConfigFile()}, n.Environ)
	return cmd
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Output is all that the command printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Try runs a command, whatever its exit code.
func (n *Node) Try(args ...string) Result {
	n.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := n.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	code := testserver.Spawn(n.t, cmd).Wait(n.t).ExitCode()
	if strings.Contains(stderr.String(), raceReport) {
		n.t.Fatalf("cachesync %s:\n%s", args, &stderr)
	}
	return Result{Code: code, Stdout: stdout.String(), Stderr: stderr.String()}
}

// Run runs a command that must succeed, and returns its standard output.
func (n *Node) Run(args ...string) string {
	n.t.Helper()
	result := n.Try(args...)
	if result.Code != 0 {
		n.t.Fatalf("cachesync %s exited %d:\n%s", args, result.Code, result.Output())
	}
	return result.Stdout
}

// Fails runs a command that must exit with that code, and print each of the texts.
func (n *Node) Fails(code int, args []string, texts ...string) {
	n.t.Helper()
	result := n.Try(args...)
	unsaid := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Output(), text) })
	if result.Code != code || unsaid {
		n.t.Fatalf("cachesync %s exited %d, want %d and %q:\n%s", args, result.Code, code, texts, result.Output())
	}
}

// JSON runs a command with --json and decodes its report, whatever its exit code.
func (n *Node) JSON(report any, args ...string) {
	n.t.Helper()
	result := n.Try(append(slices.Clone(args), "--json")...)
	if err := json.Unmarshal([]byte(result.Stdout), report); err != nil {
		n.t.Fatalf("cachesync %s exited %d: %v in:\n%s", args, result.Code, err, result.Output())
	}
}

// Wait returns once everything committed so far is in Redis.
func (n *Node) Wait() {
	n.t.Helper()
	n.Run("wait", "--timeout", (testserver.Patience * 9 / 10).String())
}
