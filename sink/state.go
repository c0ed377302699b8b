package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/checkpoint"
)

// State is what the fences say of the stream.
type State struct {
	Term   *checkpoint.Term // the newest in any fence; nil if there is no fence
	Fences []*Fence         // of every partition on every master, but for those that are missing
	Whole  bool             // none is missing
}

// ErrNoFence says that Redis cannot be trusted because a partition has no fence.
var ErrNoFence = errors.New("no daemon has applied the stream to this Redis yet")

// ErrNotCaptured says that the stream follows another definition of a cache, or another server.
var ErrNotCaptured = errors.New("the daemon's configuration differs")

// State reads the fences, in one round trip when nothing is being resynced.
func (s *Sink) State(ctx context.Context) (*State, error) {
	masters, err := s.masters(ctx, topologyLife)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	partitions := s.fences
	s.mu.Unlock()
	for {
		state, err := s.readState(ctx, masters.anchors, partitions)
		if err != nil || state.Term == nil || state.Term.Fences() == partitions {
			return state, err
		}
		partitions = state.Term.Fences()
		s.mu.Lock()
		s.fences = partitions
		s.mu.Unlock()
	}
}

func (s *Sink) readState(ctx context.Context, anchors []string, partitions int) (*State, error) {
	type read struct {
		key       string
		partition int
		fields    func() (progress, filters string)
		size      *redis.IntCmd // read second, so it counts the causes that the progress has passed
		all       *redis.MapStringStringCmd
		fence     *Fence
	}
	reads := make([]read, 0, len(anchors)*partitions)
	err := s.pipelined(ctx, func(pipe redis.Pipeliner) {
		for partition := range partitions {
			for _, anchor := range anchors {
				key := s.fenceKey(anchor, partition)
				reads = append(reads, read{key: key, partition: partition, fields: askFence(ctx, pipe, key), size: pipe.HLen(ctx, key)})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	pipe := s.client.Pipeline()
	for i := range reads {
		r := &reads[i]
		progress, filters := r.fields()
		if r.fence, err = s.steadyFence(r.key, r.partition, progress, filters); err != nil {
			return nil, err
		}
		if r.fence != nil && (r.fence.Term == nil || r.size.Val() != int64(steadyFields+min(len(filters), 1))) {
			r.all = pipe.HGetAll(ctx, r.key)
		}
	}
	if err := firstError(pipe.Exec(ctx)); err != nil {
		return nil, err
	}
	state := &State{}
	for _, r := range reads {
		if r.all != nil {
			if r.fence, err = s.parseFence(r.key, r.partition, r.all.Val()); err != nil {
				return nil, err
			}
		}
		if r.fence == nil || r.fence.Term == nil {
			continue
		}
		state.Fences = append(state.Fences, r.fence)
		if state.Term == nil || r.fence.Term.Number > state.Term.Number {
			state.Term = r.fence.Term
		}
	}
	state.Whole = len(state.Fences) == len(reads)
	return state, nil
}

// Slowest returns the fence that has applied least, or nil if one is missing.
func (s *State) Slowest() *Fence {
	if !s.Whole {
		return nil
	}
	slowest := s.Fences[0]
	for _, f := range s.Fences {
		if slowest.Mark.Place().After(f.Mark.Place()) {
			slowest = f
		}
	}
	return slowest
}

// Reached reports whether every change before a server's position is applied. Causes may still be pending.
func (s *State) Reached(server string, position checkpoint.Position) bool {
	slowest := s.Slowest()
	return slowest != nil && s.Term.Server == server && slowest.Mark.Term == s.Term.Number && slowest.Mark.Position.Compare(position) >= 0
}

// Captured returns an error unless every partition applies this definition of a cache, from this server.
func (s *State) Captured(server, cache, fingerprint string) error {
	if !s.Whole {
		return ErrNoFence
	}
	var checked *checkpoint.Term
	for _, f := range s.Fences {
		switch {
		case f.Term == checked:
		case f.Term.Server != server:
			return fmt.Errorf("%w: it captures another MySQL server", ErrNotCaptured)
		case !f.Term.Captures(cache, fingerprint):
			return fmt.Errorf("%w: it does not capture cache %s as defined here; restart every daemon with this file", ErrNotCaptured, cache)
		}
		checked = f.Term
	}
	return nil
}

// RightAsOf returns the time, on MySQL's clock, up to which a captured cache reflects every commit.
func (s *State) RightAsOf(fingerprint string) time.Time {
	if !s.Whole {
		return time.Time{}
	}
	oldest := s.Fences[0].Mark.Time
	for _, f := range s.Fences {
		if f.Mark.Time.Before(oldest) {
			oldest = f.Mark.Time
		}
		if pending, ok := f.Pending[fingerprint]; ok && pending.Since.Time.Before(oldest) {
			oldest = pending.Since.Time
		}
	}
	return oldest
}

// Causes returns a pending cause for each cache that has one, by fingerprint. Its Only covers them all, and is never nil.
func (s *State) Causes() map[string]Pending {
	causes := map[string]Pending{}
	for _, f := range s.Fences {
		for fingerprint, pending := range f.Pending {
			latest, met := causes[fingerprint]
			if !met {
				latest.Only = Patterns{}
			}
			latest.Only.addUnswept(pending)
			if !met || pending.Stamp > latest.Stamp {
				pending.Only = latest.Only
				causes[fingerprint] = pending
			}
		}
	}
	return causes
}

// Unswept returns a cause that was pending in an earlier state and still is.
func (s *State) Unswept(earlier *State) (Cause, bool) {
	before := map[string]*Fence{}
	for _, f := range earlier.Fences {
		before[f.key] = f
	}
	for _, f := range s.Fences {
		for fingerprint, pending := range f.Pending {
			// A fence that was lost meanwhile took its causes with it, and these stand for them.
			if was := before[f.key]; was == nil || pending.Since.Time.IsZero() || pending.Since.Stamp <= was.Pending[fingerprint].Stamp {
				return pending.Cause, true
			}
		}
	}
	return Cause{}, false
}
