package write

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/resp"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/testserver"
)

type unlimited struct{}

func (unlimited) Take(int) bool { return true }
func (unlimited) Give(int)      {}

// restartingOwner hangs up on the first write, as an owner that is killed does, and then is unavailable.
func restartingOwner(listener net.Listener) {
	for restarted := false; ; restarted = true {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		in, out := resp.NewReader(conn, unlimited{}, resp.Limits{Bytes: 1 << 10, Args: 16}), resp.NewWriter(conn)
		for in.Fill() == nil {
			args, _ := in.Next()
			if !restarted && len(args) > 0 && string(args[0]) == OwnerWrite {
				break
			} else if args != nil {
				out.Error("ERR", "unavailable: MySQL is down")
				_ = out.Flush()
			}
		}
		_ = conn.Close()
	}
}

func TestWriteWhoseReplyWasLostStaysInDoubt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testserver.Must(t, err)
	defer listener.Close()
	go restartingOwner(listener)

	down := mysql.NewConfig()
	down.Net, down.Addr = "unix", filepath.Join(t.TempDir(), "none")
	src, err := source.Open(config.MySQL{Driver: down, MaxLoads: 1, MaxLoadsPerSecond: 1})
	testserver.Must(t, err)
	defer src.Close()
	router := NewRouter(&config.Config{}, src, nil)
	defer router.Close()
	router.Learn(listener.Addr().String())

	cache := new(config.Cache)
	cache.Write = config.Behind
	err = router.Write(t.Context(), []Request{{Cache: cache, Key: "item:1", Command: HIncrBy, Args: []string{"n", "1"}}})[0].Err
	if err == nil || hasKind(err) || !strings.Contains(err.Error(), "MySQL is down") {
		t.Errorf("got %v, want an error that does not say that nothing was written", err)
	}
}
