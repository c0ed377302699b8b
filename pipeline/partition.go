package pipeline

import (
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/sink"
)

// Redis idles between a partition's batches, and serves nobody else during one. So a backlog is
// cut into batches of 5 to 10 ms of its time, or a share of that if several partitions take turns.
const (
	batchWork  = 4000 // see Planner.work
	batchBytes = 2 << 20
	mostShares = 4
)

// partition decides what one partition's changes do to Redis. It does no I/O.
type partition struct {
	// progress covers everything that was added. It runs ahead of the fence until the batch is applied.
	progress sink.Progress
	term     *checkpoint.Term // of progress; nil while there is no fence
	planner  *Planner
	causes   []sink.Cause
	dirty    bool // there is something to apply
	changes  int  // rows since the last batch
	size     int  // of all that was added since then

	askedAfter time.Time // the time of the last mark before the planner's pending lookups
}

func newPartition(fence *sink.Fence) *partition {
	if fence == nil {
		return &partition{}
	}
	return &partition{progress: fence.Progress, term: fence.Term, planner: NewPlanner(fence.Term)}
}

// isReplay reports whether a change was applied before. A mark may repeat a place with a later time.
func (p *partition) isReplay(c *cdc.Change) bool {
	order := c.Place.Compare(p.progress.Place)
	return order < 0 || order == 0 && c.Kind != cdc.Mark
}

// startsAfresh reports whether a change is the very first that a deployment captured.
func startsAfresh(c *cdc.Change, term *checkpoint.Term) bool {
	return term.First && c.Follows == term.Start.Follows
}

// enter moves on to the term of the next change, and raises the causes that this calls for.
// The batch so far must have been taken. lostAt is MySQL's time now, if the fence was lost.
func (p *partition) enter(term *checkpoint.Term, next *cdc.Change, lostAt time.Time) {
	old := p.term
	p.term, p.planner = term, NewPlanner(term)
	p.progress.ReplayUntil = term.Began
	if lostAt.After(term.Began) {
		p.progress.ReplayUntil = lostAt
	}
	missed := next.Follows.After(p.progress.Place)
	for _, cache := range term.Caches {
		// What an application has cached itself is taken as it is, at the cache's first start.
		opaque := cache.Format == config.Opaque
		switch {
		case old == nil && startsAfresh(next, term), old != nil && old.Cache(cache.Name) == nil:
			if !opaque {
				p.raise(cache, "the cache is new", time.Time{})
			}
		case old == nil:
			p.raise(cache, "Redis lost the fence, and perhaps changes with it", time.Time{})
		case !old.Captures(cache.Name, cache.Fingerprint()):
			p.raise(cache, "the cache's definition changed", time.Time{})
		case missed && next.Follows.Term == term.Number && next.Follows.File == 0:
			p.raise(cache, term.Reason, p.progress.Mark.Time)
		case missed:
			p.raise(cache, missedChanges, p.progress.Mark.Time)
		case old.Server != term.Server && !opaque:
			// Readers may have filled keys from commits that reached neither the stream nor the new server.
			p.raise(cache, "checking after a failover", p.progress.Mark.Time)
		}
	}
	if old != nil {
		for _, cache := range old.Caches {
			if cache.Format != config.Opaque && !term.Captures(cache.Name, cache.Fingerprint()) {
				p.raise(cache, "its definition is no longer captured", time.Time{})
			}
		}
	}
	p.progress.Place = checkpoint.Place{Term: term.Number}
	next.Follows = checkpoint.Place{}
}

const missedChanges = "changes were lost on the way: the topic was trimmed past them, or made anew"

func (p *partition) raise(cache checkpoint.Cache, reason string, rightAsOf time.Time) {
	p.causes = append(p.causes, sink.Cause{Cache: cache, Reason: reason, RightAsOf: rightAsOf})
}

// add takes a change of the partition's term that is no replay.
func (p *partition) add(c *cdc.Change) {
	if c.Follows.After(p.progress.Place) {
		for _, cache := range p.term.Caches {
			p.raise(cache, missedChanges, p.progress.Mark.Time)
		}
	}
	p.progress.Place, p.dirty, p.size = c.Place, true, p.size+c.Size()
	if c.Kind != cdc.Mark {
		if len(p.planner.questions) == 0 {
			p.askedAfter = p.progress.Mark.Time
		}
		p.planner.Add(c, !p.progress.ReplayUntil.IsZero())
		p.changes++
		return
	}
	p.takeCauses(p.progress.Mark.Time) // while the last mark is still the one before them
	p.progress.Mark = *c.Mark
	if !c.Mark.Time.Before(p.progress.ReplayUntil) {
		p.progress.ReplayUntil = time.Time{}
	}
}

func (p *partition) takeCauses(rightAsOf time.Time) {
	for _, cause := range p.planner.TakeCauses() {
		p.causes = append(p.causes, sink.Cause{Cache: *cause.Cache, Reason: cause.Reason, RightAsOf: rightAsOf, NoNewKeys: cause.noNewKeys, Only: cause.only})
	}
}

// isFull reports whether the batch so far is as much as Redis should be given at once.
func (p *partition) isFull() bool {
	if p.term == nil {
		return false
	}
	shares := min(p.term.Fences(), mostShares)
	return p.planner.work*shares >= batchWork || p.size*shares >= batchBytes
}

// take returns the batch that brings Redis up to what was added, or nil if it is there. Its lookups must have been answered.
func (p *partition) take() *step {
	if !p.dirty {
		return nil
	}
	p.takeCauses(p.progress.Mark.Time)
	s := &step{Batch: sink.Batch{Caches: p.planner.TakeOps(), Causes: p.causes, Progress: p.progress, Term: p.term}, changes: p.changes}
	s.moves = p.planner.takeMoves()
	p.causes, p.dirty, p.changes, p.size = nil, false, 0, 0
	return s
}

// step is a batch, and how many changes it stands for.
type step struct {
	sink.Batch
	moves   []keyMove
	changes int
}
