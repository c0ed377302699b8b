package warm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

// task is one range of a run. It carries the keys that cutting the range has read
// anyway, so that a worker neither reads them again nor runs anyone else's SQL.
type task struct {
	Run         string `json:"run"`
	Cache       string `json:"cache"`
	Fingerprint string `json:"fingerprint"`
	Version     string `json:"version"`
	Range       int64  `json:"range"` // its number in the pass over the table
	Rate        int    `json:"rate,omitempty"`
	batch

	// The first Fresh keys were loaded lately, so they are loaded again only if they are missing.
	Fresh int       `json:"fresh,omitempty"`
	At    time.Time `json:"at"` // none of the keys was loaded before this
}

// batch is some keys.
type batch struct {
	Keys   []string   `json:"keys"`
	Fields [][]string `json:"fields,omitempty"` // of each key, if they are to be requested
}

func (b batch) slice(from, to int) batch {
	if b.Keys = b.Keys[from:to]; b.Fields != nil {
		b.Fields = b.Fields[from:to]
	}
	return b
}

// filter returns the keys that keep accepts. It asks about each in order.
func (b batch) filter(keep func(key string) bool) (kept batch) {
	kept.Keys = make([]string, 0, len(b.Keys))
	for i, key := range b.Keys {
		if keep(key) {
			if kept.Keys = append(kept.Keys, key); b.Fields != nil {
				kept.Fields = append(kept.Fields, b.Fields[i])
			}
		}
	}
	return kept
}

// mark says how far a range has got. To later runs it is only a hint: whatever it covers is
// still loaded if it is missing. So no mark can outlive its keys, however they were lost,
// and it does no harm that a range's number stands for other rows as the table changes.
type mark struct {
	Run     string    `json:"run"`
	At      time.Time `json:"at"`
	Covered int       `json:"covered"` // how many of the range's keys were loaded since At

	Worker string `json:"worker"`
	Counts
	Finished bool   `json:"finished,omitempty"`
	Error    string `json:"error,omitempty"`
	Full     bool   `json:"full,omitempty"` // the error is for lack of memory
}

func markName(number int64) string { return strconv.FormatInt(number, 10) }

func readMark[T any](ctx context.Context, book sink.WarmBook, version, name string) (document T, err error) {
	stored, err := book.Marks(ctx, version, name)
	if err != nil {
		return document, err
	}
	return decode[T](stored[0])
}

// work does what is left of a task. A failure goes into its mark, so it returns an error
// only if it could not leave one.
func (w *Warmer) work(ctx context.Context, t *task, l *loader) error {
	ctx, book := source.Sparing(ctx), w.Sink.WarmBook(t.Cache)
	var m mark
	err := persist(ctx, func() (err error) {
		m, err = readMark[mark](ctx, book, t.Version, markName(t.Range))
		return err
	})
	if m.Run != t.Run {
		m = mark{Run: t.Run, At: t.At, Covered: t.Fresh}
	}
	if err != nil || m.Finished {
		return err
	}
	if m.Worker = w.name; l == nil || l.cache.Fingerprint() != t.Fingerprint || t.Fields != nil && settings(l.cache).Request == "" {
		m.Error = fmt.Sprintf("its configuration of cache %s differs; restart every daemon with this file", t.Cache)
	}
	for {
		m.Finished = m.Error == "" && int(m.Keys) >= len(t.Keys)
		err := persist(ctx, func() error { return book.Mark(ctx, t.Run, t.Version, markName(t.Range), checkpoint.Encode(m)) })
		if errors.Is(err, sink.ErrRunOver) {
			return nil
		} else if err != nil || m.Finished || m.Error != "" {
			return err
		}
		var counts Counts
		err = persist(ctx, func() (err error) {
			counts, err = w.nextChunk(ctx, t, l, int(m.Keys))
			return err
		})
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			m.Error, m.Full = err.Error(), isFull(err)
		default:
			m.add(counts)
			m.Covered = max(m.Covered, int(m.Keys))
		}
	}
}

// pacedChunks is how many chunks make up a second of a run that has a rate.
const pacedChunks = 10

// nextChunk deals with some of a task's keys, from the given one on.
func (w *Warmer) nextChunk(ctx context.Context, t *task, l *loader, from int) (Counts, error) {
	room, err := w.memory.room(ctx)
	if err != nil {
		return Counts{}, err
	}
	size := l.chunkSize(room)
	if t.Rate > 0 {
		size = min(size, max(1, t.Rate/pacedChunks))
	}
	chunk := t.slice(from, min(from+size, len(t.Keys)))
	passed := len(chunk.Keys)
	if from < t.Fresh {
		if chunk, passed, err = w.firstMissing(ctx, t.slice(from, t.Fresh), size); err != nil || len(chunk.Keys) == 0 {
			return Counts{Keys: int64(passed)}, err
		}
	}
	if t.Rate > 0 {
		wait, err := w.Sink.WarmBook(t.Cache).Reserve(ctx, time.Duration(len(chunk.Keys))*time.Second/time.Duration(t.Rate))
		if err == nil {
			err = pace.Sleep(ctx, wait)
		}
		if err != nil {
			return Counts{}, err
		}
	}
	counts, err := l.load(ctx, chunk)
	counts.Keys = int64(passed)
	return counts, err
}

// firstMissing returns up to limit keys that Redis lacks, and how many of the batch's keys that accounts for.
func (w *Warmer) firstMissing(ctx context.Context, b batch, limit int) (missing batch, passed int, err error) {
	absent, err := w.Sink.Absent(ctx, b.Keys)
	if len(absent) > limit {
		b = b.slice(0, slices.Index(b.Keys, absent[limit]))
	}
	return b.filter(func(key string) bool {
		next := len(absent) > 0 && key == absent[0]
		if next {
			absent = absent[1:]
		}
		return next
	}), len(b.Keys), err
}
