package cache_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/cachesync/cachesync/cache"
	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// example stands in for the testing.T that an example lacks.
type example struct{ testserver.T }

func (example) Helper()                           {}
func (example) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (example) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

var deployment = testserver.Shared(func(t testserver.T) *harness.Env {
	e := harness.New(t, harness.Setup{
		Schema: `CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(40), email VARCHAR(80), created_at DATETIME);
			INSERT INTO users VALUES (1, 'Ada', NULL, '2027-01-02'), (2, 'Bob', NULL, '2027-01-02')`,
		Caches: `user: {table: users, key: "user:{id}", local: true}
greeting: {table: users, key: "greeting:{id}", format: opaque}`,
	})
	e.Start()
	return e
})

var sharedClient = testserver.Shared(func(t testserver.T) *cache.Client {
	c, err := cache.Open(context.Background(), configFile())
	testserver.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
})

func configFile() string    { return deployment(example{}).ConfigFile() }
func db() *sql.DB           { return deployment(example{}).DB.DB }
func client() *cache.Client { return sharedClient(example{}) }
