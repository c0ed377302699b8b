package sink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// ErrResharded says that slots moved during a pass, which may therefore have missed keys.
var ErrResharded = errors.New("the Redis cluster was resharded or failed over during the pass")

// Pass walks the keys of every master. It serves one goroutine.
//
// It keeps one connection to each master from start to finish. A restart or a
// failover, which could undo its deletes or void its SCAN cursor, breaks that
// connection, so a pass that finishes has seen one unbroken history of Redis.
type Pass struct {
	sink    *Sink
	masters topology
	conns   []*redis.Conn // one for each anchor
}

// OpenPass connects to every master.
func (s *Sink) OpenPass(ctx context.Context) (*Pass, error) {
	masters, err := s.masters(ctx, 0)
	if err != nil {
		return nil, err
	}
	p := &Pass{sink: s, masters: masters}
	for _, anchor := range masters.anchors {
		client, err := s.master(ctx, anchor)
		if err == nil {
			conn := client.Conn()
			p.conns = append(p.conns, conn)
			// On a node that is not this anchor's master, the command is redirected, and so fails.
			err = conn.Exists(ctx, s.fenceKey(anchor, 0)).Err()
		}
		if err != nil {
			p.Close()
			return nil, explain(err)
		}
	}
	return p, nil
}

// master returns the client of the master that has an anchor.
func (s *Sink) master(ctx context.Context, anchor string) (*redis.Client, error) {
	if s.cluster == nil {
		return s.single, nil
	}
	return s.cluster.MasterForKey(ctx, anchor)
}

// Close releases the connections.
func (p *Pass) Close() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

// scanCount keeps each SCAN near a millisecond, so that changes keep their lag.
const scanCount = 1000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

func (p *Pass) scan(ctx context.Context, prefix string, each func(keys []string) error) error {
	pattern := globEscaper.Replace(prefix) + "*"
	for _, conn := range p.conns {
		var found []string
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			keys, next, err := conn.Scan(ctx, cursor, pattern, scanCount).Result()
			if err != nil {
				return explain(err)
			}
			found, cursor = append(found, keys...), next
			if len(found) >= scanCount || cursor == 0 && len(found) > 0 {
				if err := each(found); err != nil {
					return err
				}
				found = nil
			}
		}
	}
	return nil
}

// Keys passes on, in chunks that the callee may keep, the keys that start with
// prefix and are not bookkeeping. A key may come twice.
func (p *Pass) Keys(ctx context.Context, prefix string, each func(keys []string) error) error {
	books := p.sink.bookKey()
	return p.scan(ctx, prefix, func(keys []string) error {
		return each(slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, books) }))
	})
}

// VoidLeases makes loaders of the named caches look at their tables again, and then
// deletes the side key of every key that owns accepts. After it, whatever is filled
// was read from MySQL after it began. Values are swept second, or a fill could slip
// between the two.
func (p *Pass) VoidLeases(ctx context.Context, caches []string, owns func(key string) bool) error {
	generations := make([]string, len(caches))
	for i, cache := range caches {
		generations[i] = p.sink.generationKey(cache)
	}
	if err := p.sink.unlink(ctx, generations); err != nil {
		return err
	}
	return p.scan(ctx, p.sink.sidePrefix(), func(sides []string) error {
		return p.sink.unlink(ctx, slices.DeleteFunc(sides, func(side string) bool { return !owns(p.sink.keyOfSide(side)) }))
	})
}

// Unbroken returns an error if the pass may have missed keys or lost deletes.
func (p *Pass) Unbroken(ctx context.Context) error {
	for _, conn := range p.conns {
		if p.sink.cluster == nil {
			return explain(conn.Ping(ctx).Err())
		}
		nodes, err := conn.ClusterNodes(ctx).Result()
		if err != nil {
			return explain(err)
		}
		if strings.Contains(nodes, "->-") || strings.Contains(nodes, "-<-") { // a slot on its way
			return ErrResharded
		}
	}
	now, err := p.sink.masters(ctx, 0)
	if err == nil && now.layout != p.masters.layout {
		return ErrResharded
	}
	return err
}

// KEYS[1] is a fence. ARGV: a fingerprint, the cause that was swept, and how far that
// leaves the cache if another has come since. A cause that is gone stays gone.
var sweptScript = redis.NewScript(evenIfFull + `
local cause, since = '` + causePrefix + `' .. ARGV[1], '` + sincePrefix + `' .. ARGV[1]
local latest = redis.call('HGET', KEYS[1], cause)
if latest == ARGV[2] then
  redis.call('HDEL', KEYS[1], cause, since)
elseif latest then
  redis.call('HSET', KEYS[1], since, ARGV[3])
end
return 1
`)

// Swept records that the causes of the given caches in state, which was read after
// the pass was opened and before it did anything, are swept.
func (p *Pass) Swept(ctx context.Context, state *State, fingerprints []string) error {
	if err := p.Unbroken(ctx); err != nil {
		return err
	}
	for i, anchor := range p.masters.anchors {
		pipe := p.conns[i].Pipeline()
		for _, f := range state.Fences {
			if f.key != p.sink.fenceKey(anchor, f.Partition) {
				continue
			}
			for _, fingerprint := range fingerprints {
				if pending, ok := f.Pending[fingerprint]; ok {
					since := checkpoint.Encode(Since{Stamp: pending.Stamp + 1, Time: f.Mark.Time})
					sweptScript.Eval(ctx, pipe, []string{f.key}, fingerprint, pending.stored, since)
				}
			}
		}
		if err := firstError(pipe.Exec(ctx)); err != nil {
			return err
		}
	}
	return nil
}
