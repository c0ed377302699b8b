package sink

import (
	"context"
	"maps"
	"slices"
)

// Patterns narrow a cause to some of its cache's keys. In each, * stands for any text. Its
// value is the stamp of the last batch that raised it, so that those which are swept can be told.
type Patterns map[string]int64

const (
	everyKey = "*"

	// MaxPatterns is the most that a cause keeps apart. With more it covers every key.
	MaxPatterns = 256
)

// addUnswept adds what a pending cause still asks for.
func (p Patterns) addUnswept(pending Pending) {
	if pending.Only == nil {
		p[everyKey] = max(p[everyKey], pending.Stamp)
	}
	for pattern, stamp := range pending.Only {
		if stamp >= pending.Since.Stamp {
			p[pattern] = max(p[pattern], stamp)
		}
	}
}

// joinCauses makes each of a batch's causes cover those before it, which it will replace in the fence.
// Only this writer adds to those, so what it reads here can at worst include some that are swept by then.
func (w *Writer) joinCauses(ctx context.Context, b *Batch) error {
	if !slices.ContainsFunc(b.Causes, func(c Cause) bool { return c.Only != nil }) {
		return nil
	}
	var fences []*Fence
	for _, anchor := range w.anchors {
		fence, err := w.sink.readFence(ctx, anchor, w.partition)
		if err != nil {
			return err
		} else if fence != nil {
			fences = append(fences, fence)
		}
	}
	earlier := (&State{Fences: fences}).Causes()
	for i := range b.Causes {
		cause, joined := &b.Causes[i], Patterns{}
		fingerprint := cause.Cache.Fingerprint()
		if pending, ok := earlier[fingerprint]; ok {
			maps.Copy(joined, pending.Only)
		}
		for pattern := range cause.Only {
			joined[pattern] = w.stamp
		}
		if cause.Only == nil || len(joined) > MaxPatterns {
			joined = Patterns{everyKey: w.stamp}
		}
		cause.Only, earlier[fingerprint] = joined, Pending{Cause: Cause{Only: joined}}
	}
	return nil
}
