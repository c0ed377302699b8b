package checkpoint

import (
	"testing"
	"time"

	"github.com/cachesync/cachesync/config"
)

func TestNext(t *testing.T) {
	now := time.UnixMilli(1_800_000_000_000)
	users := []Cache{{Definition: config.Definition{Name: "user", Key: "user:{id}"}, KeyTypes: "i"}}
	saved := Checkpoint{Term: 7, Position: Position{"binlog.000005", 900}, GTID: "a:1-9", Time: now.Add(-time.Minute)}
	present := Checkpoint{Position: Position{"binlog.000006", 200}, GTID: "a:1-12", Time: now}
	byGTID := Checkpoint{GTID: saved.GTID}
	back := Position{"binlog.000005", 157}

	for name, c := range map[string]struct {
		change  func(*Situation)
		from    *Checkpoint // nil if the term goes on
		resyncs bool
	}{
		"nothing changed":        {change: func(*Situation) {}},
		"first start":            {func(s *Situation) { s.Last, s.Stored, s.Applied = Record{}, 0, 0 }, &present, true},
		"checkpoint lost":        {func(s *Situation) { s.Last, s.Stored = Record{}, 0 }, &present, true},
		"Redis is ahead":         {func(s *Situation) { s.Applied = 9 }, &present, true},
		"store is ahead":         {func(s *Situation) { s.Stored = 9 }, &saved, false},
		"refused":                {func(s *Situation) { s.Refused = "purged" }, &present, true},
		"failover":               {func(s *Situation) { s.Want.Server = "b" }, &byGTID, false},
		"diverged failover":      {func(s *Situation) { s.Want.Server, s.Follows = "b", false }, &present, true},
		"purged, with GTIDs":     {func(s *Situation) { s.Oldest.File = "binlog.000006" }, &byGTID, false},
		"partition count":        {func(s *Situation) { s.Want.Partitions = 4 }, &saved, true},
		"partitions, failover":   {func(s *Situation) { s.Want.Partitions, s.Want.Server = 4, "b" }, &byGTID, true},
		"partitions, purge":      {func(s *Situation) { s.Want.Partitions, s.Oldest.File = 4, "binlog.000006" }, &byGTID, true},
		"cache removed":          {func(s *Situation) { s.Want.Caches = nil }, &saved, false},
		"moved by hand":          {func(s *Situation) { s.Move = &Move{Position: back, Server: "a"} }, &Checkpoint{Position: back}, true},
		"moved, another server":  {func(s *Situation) { s.Move = &Move{Position: back, Server: "b"} }, &present, true},
		"the source went back":   {func(s *Situation) { s.Last.Checkpoint.Position.File = "binlog.1000000" }, &present, true},
		"the new clock is early": {func(s *Situation) { s.Want.Server, s.Last.Checkpoint.Time = "b", now.Add(time.Hour) }, &byGTID, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := Situation{
				Last: Record{&Term{Number: 7, Server: "a", Caches: users}, saved}, Stored: 7, Applied: 7,
				Want: Term{Server: "a", Caches: users}, Present: present, Oldest: Position{File: "binlog.000001"}, Follows: true,
			}
			c.change(&s)
			term := s.Next(now)
			if term == nil || c.from == nil {
				if term != nil || c.from != nil {
					t.Fatalf("got the term %+v, want one from %+v", term, c.from)
				}
				return
			}
			if term.Start.Position != c.from.Position || term.Start.GTID != c.from.GTID {
				t.Errorf("it starts at %+v, want %+v", term.Start, c.from)
			}
			if gap := term.Start.Delivered().After(saved.Place()); gap != c.resyncs {
				t.Errorf("a worker at the old checkpoint sees a gap: %v, want %v", gap, c.resyncs)
			}
			if replays := term.Start.Position != present.Position; replays != term.Start.Time.Before(term.Began) {
				t.Errorf("it starts at %v and began at %v, though replaying is %v", term.Start.Time, term.Began, replays)
			}
			if term.Parent != s.Stored || term.Start.Term != term.Number || term.First != (name == "first start") {
				t.Errorf("got %+v", term)
			}
		})
	}
}

func TestTermRisesWhateverTheClock(t *testing.T) {
	if term := (Situation{Stored: 5000, Applied: 6000}).Next(time.UnixMilli(10)); term.Number != 6001 {
		t.Errorf("got term %d, want 6001", term.Number)
	}
}

func TestParsePosition(t *testing.T) {
	if got, err := ParsePosition(" my.host-bin.000042:5000000000\r\n"); err != nil || got != (Position{"my.host-bin.000042", 5_000_000_000}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"", "binlog.000042", "binlog:4", "binlog.000042:-1", "42:"} {
		if got, err := ParsePosition(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
