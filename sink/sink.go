// Package sink holds everything that cachesync says to Redis: fenced batches,
// leases and fills, and the bookkeeping beside them. All Lua lives here.
package sink

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
)

// Sink is one deployment's view of a Redis server, Sentinel group or cluster.
// It is safe for concurrent use.
type Sink struct {
	name    string
	client  redis.UniversalClient
	single  *redis.Client        // nil on a cluster
	cluster *redis.ClusterClient // nil otherwise

	held        heldConn
	lacksMSETEX atomic.Bool
	steady      sync.Map // by key, the *Fence that was last parsed

	mu       sync.Mutex
	topology topology
	terms    map[uint64]*checkpoint.Term // those parsed lately
	fences   int                         // how many the newest term had when last read
}

// Open returns a sink that connects when it is first used.
func Open(name string, cfg config.Redis) *Sink {
	options := &redis.UniversalOptions{
		Addrs:     []string{cfg.Addr},
		Username:  cfg.User,
		Password:  string(cfg.Password),
		DB:        cfg.DB,
		TLSConfig: cfg.TLS,

		Protocol:              2, // RESP3 costs a look for pushes around every command
		DisableIdentity:       true,
		MaxRetries:            -1, // callers know what is safe to repeat
		DialerRetries:         1,
		DialTimeout:           3 * time.Second,
		ReadTimeout:           5 * time.Second,
		ContextTimeoutEnabled: true,
		PoolSize:              256, // each partition pins a connection
	}
	s := &Sink{name: name, terms: map[uint64]*checkpoint.Term{}, fences: 1}
	switch {
	case len(cfg.Cluster) > 0:
		options.Addrs = cfg.Cluster
		s.cluster = redis.NewClusterClient(options.Cluster())
		s.cluster.OnNewNode(func(node *redis.Client) { node.AddHook(directHook{}) })
		s.client = s.cluster
		return s
	case cfg.Sentinel != nil:
		options.Addrs, options.MasterName = cfg.Sentinel.Addrs, cfg.Sentinel.Master
		options.SentinelPassword = string(cfg.Sentinel.Password)
		s.single = redis.NewFailoverClient(options.Failover())
	default:
		simple := options.Simple()
		simple.Network = cfg.Network
		s.single = redis.NewClient(simple)
	}
	s.single.AddHook(directHook{})
	s.client = s.single
	return s
}

// Close closes the connections.
func (s *Sink) Close() error { return s.client.Close() }

// Ping checks that Redis answers.
func (s *Sink) Ping(ctx context.Context) error { return explain(s.client.Ping(ctx).Err()) }

// explain names Redis as the origin of an error, and the fix where one is known.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "all sentinels specified"): // go-redis says so of a wrong master or password too
		return fmt.Errorf("no sentinel named the master; check redis.sentinel's addrs, master and password: %w", err)
	case redis.IsAuthError(err):
		return fmt.Errorf("Redis refused the user or password in redis.url: %w", err) //nolint:staticcheck // a proper noun
	case redis.IsPermissionError(err):
		return fmt.Errorf("the Redis user lacks a permission; `cachesync doctor` prints the ACL that it needs: %w", err)
	}
	return fmt.Errorf("redis: %w", err)
}

// IsFull reports whether Redis refused a write for lack of memory.
func IsFull(err error) bool { return redis.IsOOMError(err) }

// IsRefused reports whether Redis turned down the user, the password or a permission.
func IsRefused(err error) bool { return redis.IsAuthError(err) || redis.IsPermissionError(err) }

// bookKey names a bookkeeping key.
func (s *Sink) bookKey(parts ...string) string { return s.name + ":" + strings.Join(parts, ":") }

// sidePrefix starts every side key. A side key holds a key's lease or its "no such
// row" marker, in the same cluster slot, so that the value stays plain for any reader.
func (s *Sink) sidePrefix() string { return s.name + ":s:" }

func (s *Sink) appendSideKey(dst []byte, key string) []byte {
	dst = append(append(dst, s.name...), ":s:"...)
	if s.cluster != nil {
		dst = append(dst, slotTag(slotOf(key))...)
	}
	return append(dst, key...)
}

func (s *Sink) sideKey(key string) string { return string(s.appendSideKey(nil, key)) }

// keyOfSide undoes sideKey.
func (s *Sink) keyOfSide(side string) string {
	key := side[len(s.sidePrefix()):]
	if s.cluster != nil {
		_, key, _ = strings.Cut(key, "}")
	}
	return key
}
