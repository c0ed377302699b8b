// Package config reads cachesync.yaml: parsing, defaults and validation.
package config

import (
	"crypto/tls"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
)

// Config is a valid configuration, with every default filled in.
type Config struct {
	File    string // the path that it was loaded from; empty after Parse
	Name    string // prefix of topics, groups and bookkeeping keys
	DataDir string
	Listen  string
	Console Console
	MySQL   MySQL
	Redis   Redis
	Kafka   *Kafka // nil when changes pass in process
	Gateway Gateway
	Buffer  Buffer
	Caches  []*Cache // in the file's order
}

// Cache returns the cache of that name, or nil.
func (c *Config) Cache(name string) *Cache {
	for _, cache := range c.Caches {
		if cache.Name == name {
			return cache
		}
	}
	return nil
}

// WritesBehind reports whether any cache has `write: behind`.
func (c *Config) WritesBehind() bool {
	return slices.ContainsFunc(c.Caches, func(cache *Cache) bool { return cache.Write == Behind })
}

// Console configures the read-only console.
type Console struct {
	Password Secret
}

// MySQL configures the source.
type MySQL struct {
	Driver            *mysql.Config // the parsed DSN, TLS included. It holds the password: never print it
	MaxLoads          int
	MaxLoadsPerSecond int
	LoadWait          time.Duration
}

// Redis configures the server, cluster or Sentinel group that holds the caches.
type Redis struct {
	Addr     string // host:port, or the path of a socket
	Network  string // "tcp" or "unix"
	User     string
	Password Secret
	DB       int
	TLS      *tls.Config
	Cluster  []string
	Sentinel *Sentinel
}

// Sentinel names a master and the sentinels that know where it is.
type Sentinel struct {
	Master   string
	Addrs    []string
	Password Secret // the sentinels' own, if they have one
}

// Kafka configures the route through Kafka.
type Kafka struct {
	Brokers     []string
	Partitions  int
	Replication int // 0 means as many as there are brokers, up to 3
	Retention   time.Duration
	SASL        *SASL
	TLS         *tls.Config
}

// SASL authenticates to Kafka.
type SASL struct {
	Mechanism string // "plain", "scram-sha-256" or "scram-sha-512"
	User      string
	Password  Secret
}

// Gateway configures the Redis-protocol gateway.
type Gateway struct {
	Listen    string // empty when it is off
	Advertise string
	Password  Secret
	TLS       *tls.Config
}

// Buffer configures write-behind.
type Buffer struct {
	FlushEvery time.Duration
	MaxSize    int64
}

// Secret is text that does not show when printed or marshalled. string(s) gives it.
type Secret string

const hidden = "[hidden]"

func (Secret) String() string { return hidden }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return hidden }

// MarshalText hides the secret from encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }
