package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/testserver"
)

const gatewayPassword = "open sesame"

func gatewayDeployment(t *testing.T) *harness.Env {
	t.Parallel()
	return harness.New(t, harness.Setup{
		Schema: "CREATE TABLE users (id INT PRIMARY KEY, name TEXT); INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo')",
		Caches: `{user: {table: users, key: "user:{id}", local: {size: 1MiB}}, card: {table: users, key: "card:{id}", format: hash}}`,
		Config: "gateway: {password: " + gatewayPassword + "}", Gateway: true,
	})
}

func gatewayClient(t *testing.T, n *harness.Node, protocol int) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: n.Gateway, Password: gatewayPassword, Protocol: protocol, ClientName: "test", ReadTimeout: testserver.Patience, MaxRetries: -1,
	})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func gatewayWant(t *testing.T, got any, err error, want string) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintf("%s", got)); err != nil || text != want {
		t.Errorf("got %s and %v, want %s", text, err, want)
	}
}

func TestGatewayServesStockClients(t *testing.T) {
	e := gatewayDeployment(t)
	e.Start()
	e.Wait()
	ctx, port := t.Context(), testserver.Port(e.Gateway)

	for _, protocol := range []int{2, 3} {
		cli := exec.Command("redis-cli", fmt.Sprint("-", protocol), "-p", port, "--no-auth-warning", "-a", gatewayPassword, "--csv")
		cli.Stdin = strings.NewReader("HMGET user:1 name id\nGET user:3\nEXISTS card:1\n")
		output, err := cli.CombinedOutput()
		gatewayWant(t, output, err, "\"Ada\",\"1\"\nNULL\n1")

		client := gatewayClient(t, e.Node, protocol)
		row, err := client.HGetAll(ctx, "user:1").Result()
		gatewayWant(t, row, err, "map[id:1 name:Ada]")
		rows, err := client.MGet(ctx, "card:2", "user:2").Result()
		gatewayWant(t, rows, err, `[{"id":2,"name":"Bo"} {"id":2,"name":"Bo"}]`)
		if err := client.Get(ctx, "user:3").Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("a missing row: %v", err)
		}
		if commands, err := client.Command(ctx).Result(); err != nil || !commands["get"].ReadOnly {
			t.Errorf("COMMAND: %v and %v", commands, err)
		}
	}

	// The python3 on PATH may not be the one that Debian's python3-redis is for.
	output, err := exec.Command("/usr/bin/python3", "testdata/gateway_client.py", port, gatewayPassword).CombinedOutput()
	gatewayWant(t, output, err, `{"get":{"id":1,"name":"Ada"},"hgetall":{"id":"2","name":"Bo"},"pipeline":["{\"id\":2,\"name\":\"Bo\"}",null,1],`+
		`"wait":"OK","role":"master","arity":2,"unknown":true,"transaction":true}`)
	if strings.Contains(e.Logs(), gatewayPassword) {
		t.Error("the password is in the log")
	}
}

func TestGatewayAloneInADaemon(t *testing.T) {
	e := gatewayDeployment(t)
	e.Start("--roles", "capture,apply")
	e.Wait()
	e.NewNode("gateway: null").Fails(2, []string{"run", "--roles", "gateway"}, "gateway.listen")

	node := e.NewNode(`caches: {user: {local: {preload: "id = 1"}}}`)
	occupant, err := net.Listen("tcp", node.Gateway)
	testserver.Must(t, err)
	node.Launch("--roles", "gateway")
	node.AwaitLog("gateway.listen")
	node.AwaitHTTP("/readyz", http.StatusServiceUnavailable)
	testserver.Must(t, occupant.Close())
	node.AwaitHTTP("/readyz", http.StatusOK)

	ctx, client := t.Context(), gatewayClient(t, node, 3)
	wantName := func(want string) {
		t.Helper()
		name, err := client.HGet(ctx, "user:1", "name").Result()
		gatewayWant(t, name, err, want)
	}
	wantName("Ada")
	if info := client.Info(ctx, "caches").Val(); !strings.Contains(info, "cache_user:local_hits=1,") {
		t.Errorf("the first read was not preloaded: %s", info)
	}
	for round := range 10 {
		e.SQL("UPDATE users SET name = ? WHERE id = 1", round)
		testserver.Must(t, client.Do(ctx, "CS.WAIT").Err())
		wantName(fmt.Sprint(round))
		wantName(fmt.Sprint(round))
	}

	e.SQL("SET sql_log_bin = 0; UPDATE users SET name = 'unlogged' WHERE id = 1; SET sql_log_bin = 1")
	wantName("9")
	testserver.Must(t, client.Del(ctx, "user:1").Err())
	wantName("unlogged")

	e.Eventually("status to count the reads", func() error {
		var report status.Report
		e.JSON(&report, "status")
		for _, node := range report.Nodes {
			if node.Gateway != nil && node.Gateway.Requests > 30 && node.Reads["user"].LocalHits > 0 {
				return nil
			}
		}
		return fmt.Errorf("%+v", report.Nodes)
	})

	// A wait is under way for as long as the stream stands still.
	e.Freeze()
	e.SQL("UPDATE users SET name = 'last' WHERE id = 1")
	conn, err := net.Dial("tcp", node.Gateway)
	testserver.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "AUTH %q\r\nCS.WAIT\r\nHGET user:1 name\r\n", gatewayPassword)
	_, err = io.CopyN(io.Discard, conn, int64(len("+OK\r\n")))
	testserver.Must(t, err)
	node.Process.Signal(t, syscall.SIGTERM)
	node.AwaitHTTP("/readyz", http.StatusServiceUnavailable)
	e.Thaw()
	replies, err := io.ReadAll(conn)
	gatewayWant(t, replies, err, "+OK\r\n$4\r\nlast")
	if state := node.Process.Wait(t); !state.Success() {
		t.Errorf("after SIGTERM: %v", state)
	}
}
