package checkpoint

import (
	"slices"
	"time"
)

// Situation is what a capture finds when it starts.
type Situation struct {
	Last Record // where the stream got to; zero if nothing is known

	// Stored is the number of the store's newest term, and Applied that of the newest in Redis.
	Stored, Applied uint64

	Want    Term       // the server, partitions and caches that would be captured now
	Present Checkpoint // the source's position and time now
	Oldest  Position   // the start of its oldest binlog
	Follows bool       // the source has GTIDs, and has executed all of Last's

	Move    *Move  // an operator's request
	Refused string // why the source would not serve Last, if that was tried
}

// Next decides how capture starts. It returns nil if Last's term goes on from
// Last's checkpoint, and otherwise the term to begin.
func (s Situation) Next(now time.Time) *Term {
	last, at := s.Last.Term, s.Last.Checkpoint
	term := s.Want
	term.Number = max(uint64(now.UnixMilli()), s.Stored+1, s.Applied+1)
	term.Parent, term.Began = s.Stored, s.Present.Time

	// A term that follows only itself is a gap for every worker, so each resyncs.
	gap := func(from Checkpoint, reason string) *Term {
		from.Term, from.Follows = term.Number, Place{Term: term.Number}
		term.Start, term.Reason = from, reason
		return &term
	}
	resume := func(from Checkpoint, reason string) *Term {
		from.Term, from.Follows = term.Number, at.Delivered()
		if !from.Time.Before(term.Began) { // another server's clock: the replay is not over yet
			from.Time = term.Began.Add(-time.Microsecond)
		}
		// Workers that are up to date cannot tell that a partition which is gone was not.
		if last.Partitions != term.Partitions {
			return gap(from, "the route or the partition count changed")
		}
		term.Start, term.Reason = from, reason
		return &term
	}
	byGTID := Checkpoint{GTID: at.GTID, Time: at.Time}

	switch {
	case s.Move != nil && (s.Move.Server == term.Server || s.Move.Position.File == ""):
		return gap(Checkpoint{Position: s.Move.Position, GTID: s.Move.GTID}, s.Move.Reason)
	case s.Move != nil:
		return gap(s.Present, "the checkpoint was set to a position of another server")
	case last == nil && s.Applied == 0:
		term.First = true
		return gap(s.Present, "first start")
	case last == nil || s.Applied > last.Number:
		return gap(s.Present, "the checkpoint was lost")
	case s.Refused != "":
		return gap(s.Present, s.Refused)
	case last.Server != term.Server && !s.Follows:
		return gap(s.Present, "another server answers, and no GTIDs show that it has all that was captured")
	case last.Server != term.Server:
		return resume(byGTID, "another server answers")
	case at.Position.Compare(s.Present.Position) > 0:
		return gap(s.Present, "the source went back to before the checkpoint")
	case at.Position.File != "" && at.Position.Compare(s.Oldest) < 0 && s.Follows:
		return resume(byGTID, "the checkpoint's binlog was purged")
	case last.Partitions != term.Partitions, !slices.EqualFunc(last.Caches, term.Caches, sameCache):
		return resume(at, "the cache definitions changed")
	case last.Number != s.Stored:
		return resume(at, "Redis and the checkpoint store were in different terms")
	}
	return nil
}

func sameCache(a, b Cache) bool { return string(Encode(a)) == string(Encode(b)) }
