package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/schema"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func shop(table string) schema.TablePattern { return schema.TablePattern{DB: "shop", Name: table} }

func TestDefaults(t *testing.T) {
	c := mustParse(t, servers+oneCache)
	equal(t, c.Caches, []*Cache{{
		Definition: Definition{Name: "user", Table: shop("users"), Key: "user:{id}", Format: JSON, Mode: Invalidate, TTL: 24 * time.Hour, Jitter: 0.1},
		Line:       6, NullTTL: time.Minute, MaxStaleness: 30 * time.Second,
	}})
	c.Caches, c.MySQL.Driver = nil, nil
	equal(t, *c, Config{
		Name: "cachesync", DataDir: "cachesync-data", Listen: "127.0.0.1:7480",
		MySQL:  MySQL{MaxLoads: 8, MaxLoadsPerSecond: 2000, LoadWait: time.Second},
		Redis:  Redis{Addr: "cache:6379", Network: "tcp", Password: "hunter2"},
		Buffer: Buffer{FlushEvery: 100 * time.Millisecond, MaxSize: 1 << 30},
	})
}

func TestEveryKey(t *testing.T) {
	c, err := Load("testdata/full.yaml", UseAll)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, c.Caches, []*Cache{{
		Definition: Definition{
			Name: "product", Table: shop("products"), Key: "product:{id}", Format: Hash, Columns: []string{"id", "stock", "price"},
			RefreshAfter: 90 * time.Minute,
			Copies:       3, Write: Behind, Mode: Invalidate, TTL: 36 * time.Hour, Jitter: 0.07, Filter: &Filter{Kind: "cuckoo", ErrorRate: 0.0001},
		},
		Line: 32, NullTTL: 5 * time.Second,
		Local:    &Local{Policy: "arc", Size: 1_500_000, HotOnly: true, Preload: "stock > 0"},
		Hot:      &Hot{PerSecond: 500, Resident: true},
		Writable: []string{"stock", "price"}, Min: map[string]string{"stock": "0", "price": "0.10"}, Deletes: true, Audit: 20,
		Warm: &Warm{OnStart: true, Schedule: "CRON_TZ=Asia/Tokyo 0 3 * * *", After: []string{"order"}, Where: "stock > 0", PerRun: 1_000_000, Rate: 5000},
	}, {
		Definition: Definition{
			Name: "order", Table: schema.TablePattern{DB: "sales", Name: "orders_*"}, Key: "order:{id}", Format: JSON, Exclude: []string{"card", "note"},
			Mode: Rewrite, Jitter: 0.1, Filter: &Filter{Kind: "bloom", ErrorRate: 0.001},
		},
		Line: 57, NullTTL: time.Minute, MaxStaleness: 30 * time.Second, Warm: &Warm{OnStart: true},
	}, {
		Definition: Definition{
			Name: "friends", Key: "friends:{user_id}", Format: Set, Mode: Invalidate, TTL: 24 * time.Hour, Jitter: 0.1,
			Query: "SELECT b FROM links WHERE a = :user_id",
			DependsOn: []Dependency{
				{Table: shop("links"), Fields: map[string]string{"user_id": "a"}},
				{Table: shop("links"), Fields: map[string]string{"user_id": "b"}},
				{Table: shop("users"), Lookup: "SELECT a FROM links WHERE b = :id"},
				{Table: shop("odd.`name")},
			},
		},
		Line: 65, NullTTL: time.Minute, MaxStaleness: 30 * time.Second, Warm: &Warm{Keys: "SELECT id FROM users"},
	}, {
		Definition: Definition{
			Name: "home", Key: "page:home", Format: Opaque, Mode: Invalidate, TTL: 24 * time.Hour, Jitter: 0.1, DeleteAgainAfter: time.Second,
			DependsOn: []Dependency{{Table: shop("products")}, {Table: shop("users")}},
		},
		Line: 76, NullTTL: time.Minute, MaxStaleness: 30 * time.Second, Warm: &Warm{OnStart: true, Request: "https://shop.test/"},
	}})
	c.Caches, c.MySQL.Driver = nil, nil
	equal(t, *c, Config{
		File: "testdata/full.yaml", Name: "shop-eu", DataDir: "testdata/state", Listen: ":7480", Console: Console{Password: "look"},
		MySQL: MySQL{MaxLoads: 4, MaxLoadsPerSecond: 300, LoadWait: 250 * time.Millisecond},
		Redis: Redis{
			Addr: "127.0.0.1:6379", Network: "tcp", User: "app", Password: "pw", DB: 2, TLS: newTLS(),
			Sentinel: &Sentinel{Master: "main", Addrs: []string{"s1:26379", "s2:26379"}, Password: "007"},
		},
		Kafka: &Kafka{
			Brokers: []string{"k1:9092", "k2:9092"}, Partitions: 16, Replication: 2, Retention: 7 * 24 * time.Hour, TLS: newTLS(),
			SASL: &SASL{Mechanism: "scram-sha-512", User: "app", Password: "pw"},
		},
		Gateway: Gateway{Listen: "0.0.0.0:7379", Advertise: "node1:7379", Password: "open"},
		Buffer:  Buffer{FlushEvery: 20 * time.Millisecond, MaxSize: 256 << 20},
	})
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	for _, test := range []struct{ text, want string }{
		{"", ": no such file"},
		{"\nnme: x", `:2: unknown key "nme"; the nearest is "name"`},
		{"a: [", ":2: not valid YAML"},
		{strings.Repeat("#", maxFileSize+1), ": the file is over the limit"},
	} {
		if test.text != "" {
			if err := os.WriteFile(path, []byte(test.text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, err := Load(path, UseAll)
		if !errors.As(err, new(*Error)) || !strings.HasPrefix(err.Error(), path+test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}
