package testserver

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// scope is a T that belongs to no test.
type scope struct {
	mu       sync.Mutex
	cleanups []func()
	err      error
}

// Run gives a program a T, and releases what was started with it when body ends. It returns the first failure.
func Run(body func(T)) error {
	s := new(scope)
	isolate(func() { body(s) })
	s.close()
	return s.err
}

// isolate runs f where Fatalf can end it.
func isolate(f func()) {
	var running sync.WaitGroup
	running.Go(f)
	running.Wait()
}

func (s *scope) Helper() {}

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

func (s *scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *scope) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		isolate(cleanup)
	}
}

// binary owns what is shared by the tests of this binary.
var binary scope

// Main is a package's TestMain: it runs the tests, releases what they shared, and exits.
func Main(m *testing.M) {
	code := m.Run()
	ReleaseShared()
	os.Exit(code)
}

// ReleaseShared stops and removes all that Shared started. A program calls it last.
func ReleaseShared() { binary.close() }

// Shared returns a function that calls start on first use, and keeps the result until ReleaseShared.
func Shared[V any](start func(T) V) func(T) V {
	once := sync.OnceValues(func() (value V, err error) {
		s := new(scope)
		isolate(func() { value = start(s) })
		binary.Cleanup(s.close)
		return value, s.err
	})
	return func(t T) V {
		t.Helper()
		value, err := once()
		Must(t, err)
		return value
	}
}
