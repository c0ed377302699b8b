package testserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Server is what every kind of server has: a process that can be started again on the same port and data.
type Server struct {
	*Process
	Addr string // host:port
	Dir  string // holds its data and its log

	command []string
	env     []string
	ping    func(context.Context) error
}

func newServer(t T) *Server {
	t.Helper()
	s := &Server{Addr: FreeAddr(t), Dir: TempDir(t)}
	t.Cleanup(func() {
		if s.Process != nil {
			s.Kill(t)
		}
	})
	return s
}

// Start starts a stopped or killed server, with extra arguments for this run only, and waits until it answers.
func (s *Server) Start(t T, args ...string) {
	t.Helper()
	if s.Process != nil && !s.Exited() {
		t.Fatalf("%s is already running", s.command[0])
	}
	cmd := exec.Command(s.command[0], slices.Concat(s.command[1:], args)...)
	cmd.Dir, cmd.Env = s.Dir, append(Environ(), s.env...)
	log := Log(filepath.Join(s.Dir, "server.log"))
	s.Process = log.Spawn(t, cmd)
	Eventually(t, s.command[0]+" to answer", func() error {
		if s.Exited() {
			t.Fatalf("%s exited at start:\n%s", s.command[0], log.Tail(30))
		}
		return attempt(s.ping)
	})
}

// Log is the path of a file that collects the output of processes.
type Log string

// Spawn starts cmd with both of its outputs appended to the log.
func (l Log) Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	file, err := os.OpenFile(string(l), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(t, err)
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	return Spawn(t, cmd)
}

// Text is all that has been logged.
func (l Log) Text() string {
	text, _ := os.ReadFile(string(l)) // No file, no output.
	return string(text)
}

// Tail is the last n lines.
func (l Log) Tail(n int) string {
	lines := slices.Collect(strings.Lines(l.Text()))
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
