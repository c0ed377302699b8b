package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/checkpoint/kafkastore"
	"github.com/cachesync/cachesync/checkpoint/pebblestore"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/sink"
)

// Term is a stretch of the stream: why it began, and from where to where it went.
type Term struct {
	Number  uint64    `json:"term"`
	Began   time.Time `json:"began"`
	Reason  string    `json:"reason"`
	Start   *Point    `json:"start"`
	Reached *Point    `json:"reached"`
}

// History is a deployment's terms, oldest first.
type History struct {
	Terms []Term `json:"terms"`
}

// ReadHistory returns the terms that can be learnt from here, and an error for each source that failed.
func ReadHistory(ctx context.Context, d *deployment.Deployment) (History, error) {
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	var known, published []checkpoint.Record
	var storeErr error
	if d.Broker != nil {
		storeErr = d.PingKafka(ctx)
	}
	if storeErr == nil {
		known, storeErr = storedHistory(ctx, d)
	}
	var state *sink.State
	redisErr := d.PingRedis(ctx)
	if redisErr == nil {
		state, redisErr = d.Sink.State(ctx)
	}
	if redisErr == nil {
		published, redisErr = d.Sink.PublishedHistory(ctx)
	}
	return History{merge(append(known, published...), state)}, errors.Join(storeErr, redisErr)
}

func storedHistory(ctx context.Context, d *deployment.Deployment) ([]checkpoint.Record, error) {
	if d.Broker == nil {
		return pebblestore.History(ctx, d.Config.DataDir, slog.New(slog.DiscardHandler)) // what it would log, it also returns
	}
	if partitions, err := d.Broker.Partitions(ctx, d.Broker.Checkpoints); partitions == 0 {
		return nil, err
	}
	return kafkastore.Open(d.Broker).History(ctx)
}

// merge takes each term's furthest checkpoint from records and from the fences, if
// there are any: a store trails the fences by up to a second, and a copy of one by more.
func merge(records []checkpoint.Record, state *sink.State) []Term {
	if state != nil {
		for _, fence := range state.Fences {
			if fence.Mark.Term == fence.Term.Number {
				records = append(records, checkpoint.Record{Term: fence.Term, Checkpoint: fence.Mark})
			}
		}
	}
	furthest := map[uint64]checkpoint.Record{}
	for _, r := range records {
		other, known := furthest[r.Term.Number]
		if !known || cmp.Or(r.Checkpoint.Position.Compare(other.Checkpoint.Position), r.Checkpoint.Time.Compare(other.Checkpoint.Time)) > 0 {
			furthest[r.Term.Number] = r
		}
	}
	terms := []Term{}
	for _, number := range slices.Sorted(maps.Keys(furthest)) {
		r := furthest[number]
		terms = append(terms, Term{number, r.Term.Began, r.Term.Reason, pointOf(r.Term, r.Term.Start), pointOf(r.Term, r.Checkpoint)})
	}
	return terms
}

// Print writes the history for people.
func (h History) Print(w io.Writer) {
	if len(h.Terms) == 0 {
		fmt.Fprintln(w, "No history was found.")
		return
	}
	brief := func(p *Point) string {
		if p.Position.File == "" {
			return p.String()
		}
		return p.Position.String()
	}
	rows := [][]string{{"BEGAN (UTC)", "FROM", "REACHED", "WHY"}}
	for _, term := range h.Terms {
		rows = append(rows, []string{term.Began.UTC().Format(time.DateTime), brief(term.Start), brief(term.Reached), term.Reason})
	}
	display.Table(w, rows...)
}
