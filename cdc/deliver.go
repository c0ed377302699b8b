package cdc

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cachesync/cachesync/cdc/internal/rows"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/impact"
	"github.com/cachesync/cachesync/schema"
)

// An ordinal's high half numbers the event and its low half the image, so that it
// does not depend on which other tables are watched. What an event sets off comes
// after its own rows, and a resync after everything.
const (
	firstCascade = 1 << 31
	lastOrdinal  = math.MaxUint64
)

// delivery is the state of turning one committed transaction into changes.
type delivery struct {
	of     *transaction // nil between transactions
	place  checkpoint.Place
	origin *Origin
	resync *Scope
	split  bool // a chunk was cut inside the transaction

	arena schema.Arena
	pairs []rows.Pair
}

// deliver adds the changes of work, which commit has made final. They differ only
// for XA. With no work, it resyncs every cache for the reason given.
func (r *reader) deliver(ctx context.Context, commit, work *transaction, reason string) (err error) {
	if work != nil && len(work.steps) == 0 && !work.overflowed {
		return nil
	}
	d := &r.delivery
	d.of, d.place, d.resync = commit, commit.start.Place(r.at.Term), nil
	if r.Whole {
		d.origin = &Origin{Position: commit.start, GTID: commit.gtid.String(), ServerID: commit.serverID, Time: commit.time}
	}
	switch {
	case work == nil:
		d.addResync(r.tables.watch.names(), reason)
	case work.overflowed:
		err = r.readAgain(ctx, work.start, new(transaction), func(s step) error { return r.deliverStep(ctx, work, s) })
		if unreadable, ok := errors.AsType[*UnreadableError](err); ok {
			d.addResync(r.tables.watch.names(), unreadable.Reason)
			err = nil
		}
	default:
		for i := 0; i < len(work.steps) && err == nil; i++ {
			err = r.deliverStep(ctx, work, work.steps[i])
		}
	}
	if err == nil && d.resync != nil {
		err = r.add(ctx, lastOrdinal, &Change{Kind: Resync, Scope: d.resync})
	}
	if err == nil {
		d.of = nil
	}
	return err
}

func (d *delivery) addResync(caches []string, reason string) {
	d.addScope(&Scope{Caches: caches, Reason: reason})
}

func (d *delivery) addScope(scope *Scope) {
	for _, cache := range scope.Caches {
		if d.resync == nil {
			d.resync = &Scope{Reason: scope.Reason, NoNewKeys: true}
		}
		d.resync.NoNewKeys = d.resync.NoNewKeys && scope.NoNewKeys
		if !slices.Contains(d.resync.Caches, cache) {
			d.resync.Caches = append(d.resync.Caches, cache)
		}
	}
}

// add puts a change of the transaction in the chunk.
func (r *reader) add(ctx context.Context, ordinal uint64, change *Change) error {
	d := &r.delivery
	if r.chunk.size >= chunkBytes {
		d.split = true
		if err := r.send(ctx, false); err != nil {
			return err
		}
	}
	if fits := len(change.After.JSON) <= MaxRow; !fits || len(change.Before.JSON) > MaxRow {
		change.Shrink(r.tables.watch.IsKey(change.Image().Shape.Table))
		if fits && change.After.Exists() { // the new row can be cached, so it is reloaded
			change.Kind = Notice
		}
	}
	change.Place, change.Origin = d.place, d.origin
	change.Place.Ordinal = ordinal
	if r.chunk.changes == nil {
		r.chunk.changes = Spare.Take()
	}
	r.chunk.changes = append(r.chunk.changes, *change)
	r.chunk.size += change.Size()
	r.chunk.anonymous = r.chunk.anonymous || d.of.gtid.number == 0
	return nil
}

func (r *reader) deliverStep(ctx context.Context, work *transaction, s step) error {
	if s.table == nil {
		return r.deliverStatement(ctx, s)
	}
	if err := r.deliverRows(ctx, s, work.isUndone(s)); err != nil {
		return err
	}
	return r.deliverCascades(ctx, s)
}

func (r *reader) deliverStatement(ctx context.Context, s step) error {
	query, err := parseQuery(s.kind, s.body)
	if err != nil {
		return err
	}
	statement := impact.Statement{DB: string(query.Schema), Text: string(query.Query), StatusVars: query.StatusVars}
	effect, err := r.tables.judge(ctx, statement, r.delivery.of.start)
	r.delivery.addResync(effect.Caches, effect.Reason)
	return err
}

// decode returns an event's rows. If they cannot be known, it resyncs caches instead.
func (d *delivery) decode(s step, decoder decoder, caches []string) []rows.Pair {
	err := decoder.err
	if err == nil {
		clear(d.pairs)
		d.pairs, err = decoder.Decode(&d.arena, s.kind, s.body, d.pairs[:0])
	}
	if err != nil {
		d.addResync(caches, "rows of "+s.table.name.String()+" cannot be read: "+err.Error())
		return nil
	}
	return d.pairs
}

func (r *reader) deliverRows(ctx context.Context, s step, undone bool) (err error) {
	if len(s.table.caches) == 0 {
		return nil
	}
	pairs := r.delivery.decode(s, s.table.rows, s.table.caches)
	for i := range pairs {
		pair := &pairs[i]
		change := Change{Kind: Row, Before: pair.Before, After: pair.After, Row: i}
		switch {
		case undone: // unless the table cannot roll back, which the binlog does not say
			change.Shrink(s.table.isKey)
			change.Kind = Notice
		case pair.Partial:
			change.Kind = Partial
		}
		ordinal := uint64(s.index)<<32 + 2*uint64(i)
		if primaryKeyChanged(pair) { // the two rows may belong to different partitions
			deleted := change
			deleted.After, change.Before = schema.Row{}, schema.Row{}
			err = r.add(ctx, ordinal, &deleted)
		}
		if err == nil {
			err = r.add(ctx, ordinal+1, &change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func primaryKeyChanged(pair *rows.Pair) bool {
	if !pair.Before.Exists() || !pair.After.Exists() {
		return false
	}
	before, b := pair.Before.Shape.Fields, 0
	for a, field := range pair.After.Shape.Fields {
		if !field.Primary {
			continue
		}
		for b < len(before) && !before[b].Primary {
			b++
		}
		if b == len(before) || !bytes.Equal(pair.Before.Value(b), pair.After.Value(a)) {
			return true
		}
		b++
	}
	return false
}
