package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

// Each is a request and the lines of its reply.
var exchanges = [][]string{
	{"PING", "+PONG"},
	{"get user:1", "$32", userJSON(1)},
	{"GET card:1", "$32", userJSON(1)},
	{"GET user:0", "$-1"},
	{"GET user:007", "$-1"},
	{"GET other:1", `-ERR key "other:1" belongs to no cache…`},
	{`GET "a\r\n+OK"`, `-ERR key "a\r\n+OK" belongs to no cache…`},
	{"GET html:1", "-ERR …which is opaque"},
	{"MGET user:2 user:0 card:3 user:2", "*4", "$32", userJSON(2), "$-1", "$32", userJSON(3), "$32", userJSON(2)},
	{"MGET user:2 other:1 user:3", "-ERR …no cache"},
	{"EXISTS user:4 user:4 card:4 card:0", ":3"},
	{"HGET user:5 name", "$2", "u5"},
	{"HGET card:5 note", "$-1"},
	{"HMGET card:5 name nothing id", "*3", "$2", "u5", "$-1", "$1", "5"},
	{"HMGET user:0 name id", "*2", "$-1", "$-1"},
	{"HGETALL user:6", "*4", "$2", "id", "$1", "6", "$4", "name", "$2", "u6"},
	{"HGETALL card:0", "*0"},
	{"SET user:1 {}", "-ERR cache user has no `write:`…"},
	{"HINCRBY other:1 id 1", "-ERR …no cache"},
	{"DEL user:1 html:1", ":2"},
	{"DEL user:1 other:1", "-ERR …no cache"},
	{"GET", "-ERR wrong number of arguments for 'get' command"},
	{"HMGET user:1", "-ERR wrong number of arguments…"},
	{"FLUSHALL", `-ERR unknown command "FLUSHALL"…`},
	{"CS.WAIT soon", "-ERR …timeout in milliseconds"},
	{"CS.WAIT 20", "-TIMEOUT …"},
	{"SELECT 0", "+OK"},
	{"SELECT 1", "-ERR DB index is out of range…"},
	{"CLIENT SETNAME app", "+OK"},
	{"CLIENT GETNAME", "$3", "app"},
	{"CLIENT TRACKING ON", "-ERR unknown subcommand…"},
	{"CONFIG GET save", "*2", "$4", "save", "$0", ""},
	{"COMMAND INFO MGET none", "*2", "*10", "$4", "mget", ":-2", "*1", "+readonly", ":1", ":-1", ":1", "*0", "*0", "*0", "*0", "$-1"},
	{"MULTI", "+OK"},
	{"DEL user:1", "-ERR …no transactions"},
	{"EXEC", "-EXECABORT …"},
	{"HELLO 4", "-NOPROTO …"},
	{"HELLO 3", "%7", "$6", "server", "$9", "cachesync", "$7", "version", "$5", "7.0.0", "$5", "proto", ":3", "$2", "id", ":…",
		"$4", "mode", "$10", "standalone", "$4", "role", "$6", "master", "$7", "modules", "*0"},
	{"GET user:0", "_"},
	{"HGETALL user:7", "%2", "$2", "id", "$1", "7", "$4", "name", "$2", "u7"},
	{"QUIT", "+OK"},
}

func TestCommandsOneByOne(t *testing.T) {
	t.Parallel()
	w := start(t).dial()
	for _, exchange := range exchanges {
		w.ask(exchange[0], exchange[1:]...)
	}
	w.wantClosed()
}

func TestCommandsInOnePipeline(t *testing.T) {
	t.Parallel()
	var requests string
	var replies []string
	for _, exchange := range exchanges {
		requests, replies = requests+exchange[0]+"\r\n", append(replies, exchange[1:]...)
	}
	start(t).dial().ask(requests+"PING", replies...).wantClosed()
}

func TestRepliesDoNotWaitForAPartialRequest(t *testing.T) {
	t.Parallel()
	start(t).dial().send("GET user:1\r\n*2\r\n$3\r\nGET\r\n$6\r\nuse").want("$32", userJSON(1)).ask("r:2", "$32", userJSON(2))
}

func TestAPipelineOfMissesIsFewLoads(t *testing.T) {
	t.Parallel()
	f := start(t)
	var requests strings.Builder
	var replies []string
	for id := 1; id <= users; id++ {
		fmt.Fprintf(&requests, "GET user:%d\r\n", id)
		replies = append(replies, "$…", userJSON(id))
	}
	f.dial().send(requests.String()).want(replies...)
	if loads := f.source.Stats().Queries; loads < 1 || loads > 20 {
		t.Errorf("%d misses took %d loads", users, loads)
	}
}

func TestBusyIsAnError(t *testing.T) {
	t.Parallel()
	db := testserver.SharedMySQL(t).NewDatabase(t)
	db.Run(t, "CREATE TABLE users (id INT PRIMARY KEY)")
	f := start(t, func(cfg *config.Config, _ *limits) {
		cfg.MySQL.MaxLoads, cfg.MySQL.LoadWait = 1, 200*time.Millisecond
		cfg.Cache("card").Table.DB = db.Name
	})
	binding, err := f.source.Bind(t.Context(), f.Config.Cache("card").Definition)
	testserver.Must(t, err)
	locker := db.Session(t)
	locker.Run(t, "LOCK TABLES users WRITE")
	var stuck sync.WaitGroup
	defer stuck.Wait()
	defer locker.Run(t, "UNLOCK TABLES")
	stuck.Go(func() { _, _ = binding.Load(t.Context(), []string{"card:1"}) })
	testserver.Eventually(t, "the only load to be stuck", func() error {
		return db.QueryRow("SELECT id FROM information_schema.processlist WHERE state LIKE 'Waiting for table%' AND info LIKE ?", "%"+db.Name+"%").Scan(new(int))
	})
	f.dial().ask("GET user:0\r\nMGET user:0 user:12\r\nEXISTS user:0\r\nHGETALL user:0", "-BUSY …", "-BUSY …", "-BUSY …", "-BUSY …")
}

func withPassword(cfg *config.Config, _ *limits) { cfg.Gateway.Password = "sesame" }

func TestPassword(t *testing.T) {
	t.Parallel()
	f := start(t, withPassword)
	w := f.dial()
	for name, cmd := range f.commands {
		if !cmd.open {
			w.ask(name+" user:1", "-NOAUTH Authentication required.")
		}
	}
	w.ask("HELLO 3", "-NOAUTH …").
		ask("AUTH sesam", "-WRONGPASS …").
		ask("AUTH root sesame", "-WRONGPASS …").
		ask("HELLO 3 AUTH default open", "-WRONGPASS …").
		ask("GET user:0", "-NOAUTH …").
		ask("AUTH sesame\r\nEXISTS"+strings.Repeat(" user:1", 2000), "+OK", ":2000").
		ask("GET user:0", "$-1")

	f.dial().ask("*17", "-NOAUTH …limited to 16 arguments").wantClosed()
	f.dial().ask("*2\r\n$4\r\nAUTH\r\n$5000", "-NOAUTH …limited to 4096 bytes").wantClosed()
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	f := start(t, withPassword, func(cfg *config.Config, _ *limits) {
		cfg.Gateway.TLS = &tls.Config{Certificates: certified.TLS.Certificates}
	})

	if reply, _ := f.dial().send("AUTH sesame\r\n").replies.ReadString('\n'); reply != "" {
		t.Errorf("a client without TLS got %q", reply)
	}
	client := redis.NewClient(&redis.Options{Addr: f.addr, Password: "sesame", TLSConfig: &tls.Config{RootCAs: roots}, ReadTimeout: testserver.Patience})
	defer client.Close()
	if got, err := client.HGet(t.Context(), "page:1", "body").Result(); len(got) != pageSize {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}
