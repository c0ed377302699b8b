package cdc

import (
	"context"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/source"
)

// maxSamples bounds the samples that wait for the stream to reach them.
const maxSamples = 64

// releaser gives out chunks once they are visible, and puts marks between them.
// While it waits for the barrier the reader goes on, so under load one wait covers many chunks.
type releaser struct {
	Options
	barrier *barrier
	emit    func([]Change) error

	at       *checkpoint.Checkpoint // where the stream stands; nil inside a transaction
	time     time.Time              // all that was committed by then has been given out
	ahead    []source.Sample
	unmarked bool // the last mark is out of date
	lastMark time.Time
}

func (r *releaser) run(ctx context.Context, chunks <-chan chunk, samples <-chan source.Sample) error {
	first := r.mark()
	first.Follows = r.From.Delivered()
	err := r.emit([]Change{first})

	due := time.NewTimer(0)
	defer due.Stop()
	var group []chunk
	for open := true; open && err == nil; {
		select {
		case c, ok := <-chunks:
			if open = ok; ok {
				group = append(group[:0], c)
				for range len(chunks) {
					group = append(group, <-chunks)
				}
				err = r.release(ctx, group)
				clear(group)
			}
		case present := <-samples:
			r.ahead = append(r.ahead[:min(len(r.ahead), maxSamples-1)], present)
			r.passSamples()
		case <-due.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err != nil || !r.unmarked || r.at == nil {
			continue
		}
		if wait := r.MarkGap - time.Since(r.lastMark); wait > 0 && open {
			due.Reset(wait)
		} else {
			err = r.emit(append(Spare.Take(), r.mark()))
		}
	}
	return err
}

func (r *releaser) release(ctx context.Context, group []chunk) error {
	if err := r.barrier.pass(ctx, group); err != nil {
		return err
	}
	for _, c := range group {
		r.at, r.unmarked = c.end, true
		r.passSamples()
		if len(c.changes) == 0 {
			continue
		}
		if r.at != nil && (r.MarkChanges || time.Since(r.lastMark) >= r.MarkGap) {
			c.changes = append(c.changes, r.mark())
		}
		if err := r.emit(c.changes); err != nil {
			return err
		}
	}
	return nil
}

// passSamples takes the time from the samples whose positions the stream has reached.
func (r *releaser) passSamples() {
	for r.at != nil && len(r.ahead) > 0 && r.at.Position.Compare(r.ahead[0].Position) >= 0 {
		r.time, r.ahead, r.unmarked = r.ahead[0].Time, r.ahead[1:], true
	}
}

func (r *releaser) mark() Change {
	at := *r.at
	at.Time = r.time
	r.unmarked, r.lastMark = false, time.Now()
	return Change{Kind: Mark, Place: at.Place(), Mark: &at}
}
