package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
)

const (
	longLag = 30 * time.Second
	// lowRetention is the share of the binlogs' life below which what is left is a problem.
	lowRetention = 0.25
)

// Stream is how far changes have got on their way from MySQL to Redis.
type Stream struct {
	MySQL      *Point           `json:"mysql,omitempty"`
	Capture    *Point           `json:"capture,omitempty"` // where it goes on from: the Move, if there is one
	Move       *checkpoint.Move `json:"requested_move,omitempty"`
	Partitions []Partition      `json:"partitions"`
	Lag        *Seconds         `json:"lag_seconds,omitempty"` // of the slowest partition
	Retention  *Retention       `json:"retention,omitempty"`
}

// Point is a place in a server's binlog.
type Point struct {
	Server   string              `json:"server"`
	Position checkpoint.Position `json:"position,omitzero"`
	GTID     string              `json:"gtid,omitempty"`
	Time     time.Time           `json:"time,omitzero"` // on MySQL's clock: all that was committed by then lies before it
	Term     uint64              `json:"term,omitempty"`
}

// pointOf returns where a checkpoint of a term is.
func pointOf(term *checkpoint.Term, at checkpoint.Checkpoint) *Point {
	return &Point{Server: term.Server, Position: at.Position, GTID: at.GTID, Time: at.Time, Term: at.Term}
}

// Partition is how far one partition has been applied.
type Partition struct {
	Partition  int                 `json:"partition"`
	Position   checkpoint.Position `json:"position,omitzero"`
	Term       uint64              `json:"term"`
	Lag        *Seconds            `json:"lag_seconds,omitempty"`
	LagRecords *int64              `json:"lag_records,omitempty"` // in Kafka, marks included
}

// Retention says how long capture may stand still before MySQL purges what it needs.
type Retention struct {
	Kept   Seconds  `json:"kept_seconds"`           // 0 if binlogs are never purged by age
	Left   *Seconds `json:"left_seconds,omitempty"` // at least
	Purged bool     `json:"purged"`
}

func (c *collector) addStream(ctx context.Context) {
	c.Partitions = []Partition{}
	if c.present != nil {
		c.MySQL = &Point{Server: c.present.Server.ID, Position: c.present.Position, GTID: c.present.GTID, Time: c.present.Time}
	}
	c.addCapture(ctx)
	if c.state == nil {
		return
	}
	fences := slowestFences(c.state)
	for _, number := range slices.Sorted(maps.Keys(fences)) {
		fence := fences[number]
		p := Partition{Partition: number, Position: fence.Mark.Position, Term: fence.Term.Number}
		if waited, ok := c.caughtUp[number]; ok {
			p.Lag = seconds(waited)
		} else {
			p.Lag = c.age(fence.Mark.Time)
		}
		if p.Lag != nil && (c.Lag == nil || *p.Lag > *c.Lag) {
			c.Lag = p.Lag
		}
		if c.kafkaUp && fence.Term.Partitions > 0 {
			_, end, err := c.Broker.Offsets(ctx, c.Broker.Changes, number)
			if c.kafkaUp = !c.failed("Kafka's offsets", err); c.kafkaUp {
				p.LagRecords = new(max(end-fence.Offset, 0))
			}
		}
		c.Partitions = append(c.Partitions, p)
	}
	switch {
	case len(c.Nodes) == 0: // that is the problem, and these follow from it
	case !c.state.Whole:
		c.problem("if this lasts, read the daemon's log", "the stream has not reached this Redis yet, or Redis has lost its fences")
	case c.Lag != nil && c.Lag.Duration() > longLag:
		c.problem("if it is not catching up, read the daemon's log", "the stream is %s behind MySQL", c.Lag)
	}
}

// age returns how long ago a time on MySQL's clock was, or nil if either is unknown.
func (c *collector) age(then time.Time) *Seconds {
	if c.present == nil || then.IsZero() {
		return nil
	}
	return seconds(c.present.Time.Sub(then))
}

func (c *collector) addCapture(ctx context.Context) {
	if c.Move != nil {
		c.Capture = &Point{Server: c.Move.Server, Position: c.Move.Position, GTID: c.Move.GTID}
		return
	}
	var known []checkpoint.Record
	if c.kafkaUp || c.Broker == nil && (c.state == nil || !c.state.Whole) { // in process the fence overrules the store
		var err error
		known, err = storedHistory(ctx, c.Deployment)
		c.failed("the checkpoint store", err)
	}
	if history := merge(known, c.state); len(history) > 0 {
		c.Capture = history[len(history)-1].Reached
	}
}

func (c *collector) addRetention(ctx context.Context) {
	if c.present == nil {
		return
	}
	kept, err := c.Source.Retention(ctx)
	if c.failed("MySQL's settings", err) {
		return
	}
	logs, err := c.Source.Logs(ctx)
	if c.failed("the list of binlogs", err) {
		return
	}
	c.Retention = &Retention{Kept: *seconds(kept)}
	from := c.Capture
	if from == nil || from.Server != c.present.Server.ID || from.Position.File == "" {
		return
	}
	// A file is purged by the time of its last write, which came after any checkpoint in it.
	switch age := c.age(from.Time); {
	case from.Position.Compare(checkpoint.Position{File: logs[0].Name}) < 0:
		c.Retention.Purged, c.Retention.Left = true, seconds(0)
		c.problem("start the daemon: it resyncs every cache, unless GTIDs show that nothing was lost", "%s, which capture needs next, has been purged", from.Position.File)
	case kept == 0:
	case from.Position.File == c.present.Position.File:
		c.Retention.Left = seconds(kept)
	case age != nil:
		c.Retention.Left = seconds(kept - age.Duration())
		if *c.Retention.Left < c.Retention.Kept*lowRetention {
			c.problem("get the daemon going, or keep binlogs longer", "%s, which capture needs next, may be purged in %s", from.Position.File, c.Retention.Left)
		}
	}
}
