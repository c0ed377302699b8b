package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"
)

// Sentinel is one Redis Sentinel, which watches a master and a replica.
type Sentinel struct {
	*Server
	Master  string // the name that it knows the master by
	Replica *Redis

	client *redis.SentinelClient
}

// StartSentinel starts a replica of master, and a sentinel.
func StartSentinel(t T, master *Redis) *Sentinel {
	t.Helper()
	s := &Sentinel{Server: newServer(t), Master: "main", Replica: StartRedis(t, "--replicaof", loopback, Port(master.Addr))}
	Eventually(t, "the replica to connect", func() error { // or the sentinel would learn of it only ten seconds later
		if s.Replica.Client.InfoMap(context.Background(), "replication").Item("Replication", "master_link_status") != "up" {
			return errors.New("its link is down")
		}
		return nil
	})
	file := filepath.Join(s.Dir, "sentinel.conf")
	Must(t, os.WriteFile(file, fmt.Appendf(nil, "bind %s\nport %s\nsentinel monitor %s %[1]s %[4]s 1\n", loopback, Port(s.Addr), s.Master, Port(master.Addr)), 0o600))
	s.command = []string{program(t, "CACHESYNC_TEST_REDIS", "redis-server"), file, "--sentinel"}
	s.ping = func(context.Context) error { return dial(s.Addr) }
	s.Start(t)
	s.client = redis.NewSentinelClient(&redis.Options{Addr: s.Addr, ReadTimeout: Patience})
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

// Failover promotes the replica, and returns once the sentinel names it as the master.
func (s *Sentinel) Failover(t T) {
	t.Helper()
	ctx := context.Background()
	Eventually(t, "the sentinel to begin a failover", func() error { return s.client.Failover(ctx, s.Master).Err() })
	Eventually(t, "the replica to be promoted", func() error {
		addr, err := s.client.GetMasterAddrByName(ctx, s.Master).Result()
		if err == nil && addr[1] != Port(s.Replica.Addr) {
			err = errors.New("the master is the old one")
		}
		return err
	})
}
