// Package testserver runs real MySQL, MariaDB and Redis servers, and a Kafka-protocol broker, on loopback ports
// for tests, benchmarks and the demo.
//
// The servers are the mysqld and redis-server on PATH, or those named by CACHESYNC_TEST_MYSQLD and
// CACHESYNC_TEST_REDIS. Each one is killed, and its files removed, when the test that started it ends.
package testserver

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// T is the part of testing.TB that this package needs. A program gets one from Run.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Patience bounds every wait. It is generous because only a failing test waits that long.
const Patience = 60 * time.Second

// Eventually calls check until it returns nil, and fails with its last error if that takes too long.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Must fails the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// FreeAddr reserves a loopback host:port until the test ends, even while nothing listens on it.
//
// Ports lie below the kernel's ephemeral range, so no outgoing connection takes one. Holding the UDP port of
// the same number is the lock against other test binaries, and it goes away with this process.
func FreeAddr(t T) string {
	t.Helper()
	var addr string
	Eventually(t, "a free port", func() error {
		addr = net.JoinHostPort(loopback, strconv.Itoa(12000+rand.IntN(20000)))
		held, err := net.ListenPacket("udp", addr)
		if err != nil {
			return err
		}
		probe, err := net.Listen("tcp", addr)
		if err != nil {
			_ = held.Close()
			return err
		}
		t.Cleanup(func() { _ = held.Close() })
		return probe.Close()
	})
	// A child being forked at this moment holds a copy of the probe until it execs.
	Eventually(t, "the port to be released", func() error {
		if dial(addr) == nil {
			return os.ErrExist
		}
		return nil
	})
	return addr
}

const loopback = "127.0.0.1"

// Port is the port of a host:port.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func dial(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, attemptTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

const attemptTimeout = 5 * time.Second

// attempt bounds one try of something that is retried.
func attempt(try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	return try(ctx)
}

// program finds a server.
func program(t T, variable, name string) string {
	t.Helper()
	if chosen := os.Getenv(variable); chosen != "" {
		name = chosen
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v: `make test` installs the servers, or set %s", err, variable)
	}
	path, err = filepath.Abs(path)
	Must(t, err)
	return path
}
