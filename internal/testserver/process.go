package testserver

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Process is a running child that cannot outlive this process.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Spawn starts cmd. The caller must see that it ends, by Kill, Stop or Wait.
func Spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that forked it ends, so that thread stays here.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		started <- cmd.Start()
		_ = cmd.Wait() // The outcome is in ProcessState.
	}()
	Must(t, <-started)
	return p
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns how the process ended, once it has.
func (p *Process) Wait(t T) *os.ProcessState {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.Kill(t)
		t.Fatalf("%s did not exit within %v", p.cmd.Path, Patience)
	}
	return p.cmd.ProcessState
}

// Kill sends SIGKILL, if the process is running, and waits for its end.
func (p *Process) Kill(T) {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// Stop sends SIGTERM and waits for the end.
func (p *Process) Stop(t T) *os.ProcessState {
	t.Helper()
	p.Signal(t, syscall.SIGTERM)
	return p.Wait(t)
}

// Freeze suspends the process. Its connections stay open, and new ones are accepted but not answered.
func (p *Process) Freeze(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGSTOP)
	Eventually(t, "the process to be suspended", func() error { return suspended(p.PID()) })
}

// Thaw resumes a frozen process.
func (p *Process) Thaw(t T) {
	t.Helper()
	p.Signal(t, syscall.SIGCONT)
}

// Signal sends a signal, and fails if the process has ended.
func (p *Process) Signal(t T, signal os.Signal) {
	t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		t.Fatalf("%s: %v", p.cmd.Path, err)
	}
}

// Environ is the environment for a child. One that was built with -race would otherwise pause a second at exit.
func Environ() []string { return append(os.Environ(), "GORACE=atexit_sleep_ms=0") }
