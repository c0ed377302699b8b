package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
)

// start is where an attempt starts.
type start struct {
	checkpoint.Record
	server source.Server
	move   *checkpoint.Move // the request that it follows, until that is withdrawn

	resynced sync.Map // the names of the caches that were resynced since keyTypesChanged last looked
}

// start decides where to capture from, and stores a new term if that takes one.
func (c *capture) start(ctx context.Context, r route) (*start, error) {
	stored, err := r.store.Latest(ctx)
	if err != nil {
		return nil, err
	}
	s := checkpoint.Situation{Last: stored, Refused: c.refused}
	if stored.Term != nil {
		s.Stored = stored.Term.Number
	}
	if r.applied.Term != nil {
		s.Last = r.applied
	}
	// Through Kafka, capture can go on while Redis is down. watch looks at both again.
	if s.Applied, s.Move, err = c.askRedis(ctx); err != nil && (s.Last.Term == nil || r.partitions == 0) {
		return nil, err
	}
	server, err := c.survey(ctx, &s)
	if err != nil {
		return nil, err
	}
	s.Want.Partitions = r.partitions

	term := s.Next(time.Now())
	if term == nil {
		c.Monitor.Log.Info("capturing", "from", s.Last.Checkpoint.Position)
		return &start{Record: s.Last, server: server}, nil
	}
	if err := r.store.Begin(ctx, term); err != nil {
		return nil, err
	}
	c.refused = ""
	c.Monitor.Log.Info("capturing in a new term", "from", term.Start.Position, "reason", term.Reason)
	return &start{Record: checkpoint.Record{Term: term, Checkpoint: term.Start}, server: server, move: s.Move}, nil
}

// askRedis returns the newest term that has been applied, and any move that an operator has asked for.
func (c *capture) askRedis(ctx context.Context) (applied uint64, move *checkpoint.Move, err error) {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	state, err := c.Sink.State(ctx)
	if err != nil {
		return 0, nil, err
	}
	if state.Term != nil {
		applied = state.Term.Number
	}
	move, err = c.Sink.RequestedMove(ctx)
	return applied, move, err
}

// survey fills in what the source says.
func (c *capture) survey(ctx context.Context, s *checkpoint.Situation) (source.Server, error) {
	caches, err := c.caches(ctx, s.Last.Term)
	if err != nil {
		return source.Server{}, err
	}
	logs, err := c.Source.Logs(ctx)
	if err != nil {
		return source.Server{}, err
	}
	present, err := c.Source.Sample(ctx)
	if err != nil {
		return source.Server{}, err
	}
	s.Want = checkpoint.Term{Server: present.Server.ID, FoldCase: present.Server.FoldCase, Caches: caches}
	s.Present = checkpoint.Checkpoint{Position: present.Position, GTID: present.GTID, Time: present.Time}
	s.Oldest = checkpoint.Position{File: logs[0].Name}
	s.Follows, _ = cdc.Executed(present, s.Last.Checkpoint.GTID) // another kind of server does not follow
	return present.Server, nil
}

// caches returns the definitions to capture. One that does not fit its table now keeps the key types that it had.
func (c *capture) caches(ctx context.Context, last *checkpoint.Term) ([]checkpoint.Cache, error) {
	caches := make([]checkpoint.Cache, len(c.Config.Caches))
	tables := c.Source.Survey(ctx, config.Definitions(c.Config.Caches))
	for i, cache := range c.Config.Caches {
		caches[i].Definition = cache.Definition
		types, err := keyTypes(tables.Bind(ctx, cache.Definition))
		if err != nil {
			return nil, err
		}
		if types != "" {
			caches[i].KeyTypes = types
		} else if last != nil && last.Captures(cache.Name, cache.Fingerprint()) {
			caches[i].KeyTypes = last.Cache(cache.Name).KeyTypes
		}
	}
	return caches, nil
}

// publishHistory lets `checkpoint history` work while this process holds the store. Capture does not depend on it.
func (c *capture) publishHistory(ctx context.Context, store *checkpoint.Store) {
	history, err := store.History(ctx)
	if err == nil {
		err = c.Sink.PublishHistory(ctx, c.Node, history)
	}
	if err != nil {
		c.Monitor.Log.Warn("the checkpoint's history was not copied to Redis", "error", err)
	}
}

// keyTypes returns nothing for a cache that does not fit its table, or has none yet.
func keyTypes(binding *source.Binding, err error) (string, error) {
	if source.IsUnusable(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return string(binding.KeyTypes), nil
}

// keyTypesChanged reports whether the term would no longer recognise a cache's keys, were its table dropped.
func (c *capture) keyTypesChanged(ctx context.Context, start *start) (bool, error) {
	for _, cache := range start.Term.Caches {
		if _, resynced := start.resynced.LoadAndDelete(cache.Name); resynced {
			if types, err := keyTypes(c.Source.Bind(ctx, cache.Definition)); err != nil || types != "" && types != cache.KeyTypes {
				return true, err
			}
		}
	}
	return false, nil
}
