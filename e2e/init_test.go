package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestInitWritesAFileThatRuns(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{Schema: `
		CREATE TABLE stock (shop INT, sku CHAR(9), count INT, api_token TEXT, PRIMARY KEY (shop, sku));
		CREATE TABLE log (line TEXT);
		INSERT INTO stock VALUES (1, 'a', 5, 't')`})
	path := filepath.Join(e.Dir, "drafted.yaml")
	command := []string{"init", "--config", path, "--dsn", e.DB.DSN}

	e.Fails(2, command[:3], "dsn")
	e.Fails(2, []string{"init", "--dsn", "root@127.0.0.1/shop"}, "expected user:password@tcp")
	e.Fails(1, append(command, "stok"), "no table matches")
	e.Fails(0, command, "stock:{shop}:{sku}, without api_token", "log: it has no primary or unique key")

	drafted, err := os.ReadFile(path)
	testserver.Must(t, err)
	edited := string(drafted) + "listen: " + e.Listen + "\n"
	testserver.Must(t, os.WriteFile(path, []byte(edited), 0o600))
	e.Fails(1, command, "already exists")
	if now, _ := os.ReadFile(path); string(now) != edited {
		t.Fatalf("the file was overwritten:\n%s", now)
	}

	e.Environ = append(e.Environ, "REDIS_URL="+e.RedisServer.URL)
	e.Start("--config", path)
	e.Run("wait", "--config", path)
	testserver.Must(t, e.Redis.Set(t.Context(), "stock:1:a", `{"shop":1,"sku":"a","count":5}`, 0).Err())
	e.SQL("UPDATE stock SET count = 4")
	e.Run("wait", "--config", path)
	if value := e.Value("stock:1:a"); value != "" {
		t.Errorf("the key still holds %s", value)
	}
}
