package testserver

import (
	"bufio"
	"fmt"
	"net"
	"testing"
)

// ask sends one inline command and returns the first line of the reply.
func ask(t *testing.T, conn net.Conn, command string) string {
	t.Helper()
	_, err := fmt.Fprintf(conn, "%s\r\n", command)
	Must(t, err)
	line, _, _ := bufio.NewReader(conn).ReadLine()
	return string(line)
}

func connect(t *testing.T, p *Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestProxyDeliversHeldBytesAfterTheirSenderIsGone(t *testing.T) {
	t.Parallel()
	server := StartRedis(t)
	proxy := StartProxy(t, server.Addr)
	early := connect(t, proxy)
	ask(t, early, "PING")
	proxy.Hold(ToServer)
	_, err := fmt.Fprint(early, "APPEND k late\r\n")
	Must(t, err)
	Must(t, early.Close())
	ask(t, connect(t, proxy), "APPEND k new,")
	proxy.Release()
	Eventually(t, "the held command", func() error {
		if got := server.Client.Get(t.Context(), "k"); got.Val() != "new,late" {
			return fmt.Errorf("%v", got)
		}
		return nil
	})
}

func TestProxyRetargetsOnlyNewConnections(t *testing.T) {
	t.Parallel()
	first, second := StartRedis(t), StartRedis(t)
	proxy := StartProxy(t, first.Addr)
	old := connect(t, proxy)
	ask(t, old, "INCR n")
	proxy.Retarget(second.Addr)
	if got := ask(t, old, "INCR n") + ask(t, connect(t, proxy), "INCR n"); got != ":2:1" {
		t.Errorf("old and new connection counted %q", got)
	}
	proxy.Cut()
	if got := ask(t, old, "PING"); got != "" {
		t.Errorf("a cut connection answered %q", got)
	}
}
