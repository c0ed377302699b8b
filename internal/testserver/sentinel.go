package testserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"
)

// SentinelMaster is the name under which a sentinel knows its master.
const SentinelMaster = "main"

// StartSentinel starts a sentinel that is its own quorum, and waits until it knows a replica of the master.
func StartSentinel(t T, master *Redis) *Server {
	t.Helper()
	s := newServer(t)
	file := filepath.Join(s.Dir, "sentinel.conf")
	Must(t, os.WriteFile(file, fmt.Appendf(nil, "bind %s\nport %s\nsentinel monitor %s %[1]s %[4]s 1\nsentinel down-after-milliseconds %[3]s 3000\n"+
		"sentinel failover-timeout %[3]s 5000\n", loopback, Port(s.Addr), SentinelMaster, Port(master.Addr)), 0o600))
	s.command = []string{master.command[0], file, "--sentinel"}
	s.ping = func(ctx context.Context) error {
		if err := dial(s.Addr); err != nil {
			return err
		}
		client := redis.NewSentinelClient(&redis.Options{Addr: s.Addr})
		defer client.Close()
		replicas, err := client.Replicas(ctx, SentinelMaster).Result()
		if err == nil && (len(replicas) == 0 || replicas[0]["master-link-status"] != "ok") {
			err = fmt.Errorf("it knows the replicas %v", replicas)
		}
		return err
	}
	s.Start(t)
	return s
}
