package sink

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Server is what a master says of itself.
type Server struct {
	Addr    string // empty unless it is one of a cluster's
	Version string // of Redis, or the one that Valkey is compatible with
	Mode    string // "standalone", "cluster" or "sentinel"
	Replica bool

	Policy          string // maxmemory-policy
	MaxMemory, Used int64
}

// Servers describes every master.
func (s *Sink) Servers(ctx context.Context) ([]Server, error) {
	var servers []Server
	err := s.eachMaster(ctx, func(client *redis.Client) error {
		text, err := client.Info(ctx).Result()
		info := map[string]string{}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			info[name] = value
		}
		server := Server{
			Version: info["redis_version"], Mode: cmp.Or(info["redis_mode"], info["server_mode"]),
			Replica: info["role"] == "slave", Policy: info["maxmemory_policy"],
		}
		server.MaxMemory, _ = strconv.ParseInt(info["maxmemory"], 10, 64) // a sentinel has neither
		server.Used, _ = strconv.ParseInt(info["used_memory"], 10, 64)
		if s.cluster != nil {
			server.Addr = client.Options().Addr
		}
		servers = append(servers, server)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(servers, func(a, b Server) int { return cmp.Compare(a.Addr, b.Addr) })
	return servers, nil
}

// eachMaster visits those that hold slots. go-redis would also visit a dead one that has been replaced.
func (s *Sink) eachMaster(ctx context.Context, do func(*redis.Client) error) error {
	masters, err := s.masters(ctx, 0)
	if err != nil {
		return err
	}
	for _, anchor := range masters.anchors {
		client, err := s.master(ctx, anchor)
		if err == nil {
			err = do(client)
		}
		if err != nil {
			return explain(err)
		}
	}
	return nil
}

// IsDenied reports whether the user's ACL refused a command.
func IsDenied(err error) bool { return redis.IsPermissionError(err) }

// IsNoCluster reports whether a server that was taken for a cluster is none.
func IsNoCluster(err error) bool {
	return err != nil && strings.Contains(err.Error(), "cluster support disabled")
}
