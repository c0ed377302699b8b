package pipeline

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
)

func markAt(offset uint64) cdc.Change {
	at := &checkpoint.Checkpoint{Term: 1, Position: checkpoint.Position{File: "binlog.000001", Offset: offset}}
	return cdc.Change{Kind: cdc.Mark, Place: at.Place(), Mark: at}
}

func queued(o outlet) (all []outgoing) {
	for _, p := range o.parcels {
		all = append(all, p.queue...)
	}
	return all
}

func TestEachPartitionGetsAnUnbrokenChainThatEndsAtTheLastMark(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o, start, rows, offset := newOutlets(3), place(1, 1), 0, uint64(2)
		sent := []checkpoint.Place{start, start, start}
		round := func(all bool) {
			o.addMarks(time.Now(), all)
			for i := range o.all {
				for _, next := range queued(o.all[i]) {
					if next.follows != sent[i] || !next.change.Place.After(sent[i]) {
						t.Fatalf("partition %d: %v follows %v, but came after %v", i, next.change.Place, next.follows, sent[i])
					}
					if sent[i] = next.change.Place; next.change.Kind == cdc.Row {
						rows--
					}
				}
				o.all[i].empty()
				if mark := o.marked(); mark != nil && mark.Place().After(sent[i]) {
					t.Fatalf("the checkpoint %v has passed partition %d at %v", mark.Place(), i, sent[i])
				}
			}
		}
		first := markAt(offset)
		first.Follows = start
		o.add([]cdc.Change{first})
		for _, step := range rapid.SliceOf(rapid.IntRange(-3, 9)).Draw(t, "steps") {
			switch offset++; {
			case step >= 0:
				o.add([]cdc.Change{{Kind: cdc.Row, Place: place(1, offset), After: onlyID(step), Origin: origin}})
				rows++
			case step == -1:
				round(false)
			default:
				o.add([]cdc.Change{markAt(offset)})
			}
		}
		last := markAt(offset + 1)
		o.add([]cdc.Change{last})
		if round(true); rows != 0 || o.marked() != last.Mark {
			t.Fatalf("%d rows were not sent, and the checkpoint is %v", rows, o.marked())
		}
	})
}

func TestAMarkGoesAloneOnlyWhenItIsDue(t *testing.T) {
	o := newOutlets(1)
	o.add([]cdc.Change{markAt(1)})
	o.addMarks(time.Now(), false)
	sent := o.all[0].markedAt
	o.all[0].empty()
	o.add([]cdc.Change{markAt(2), markAt(3)})
	if next := o.addMarks(sent, false); len(queued(o.all[0])) > 0 || !next.Equal(sent.Add(loneMarkGap)) {
		t.Fatalf("%d records were queued, and the next is due after %v", len(queued(o.all[0])), next.Sub(sent))
	}
	if next := o.addMarks(sent.Add(loneMarkGap), false); len(queued(o.all[0])) != 1 || o.marked().Position.Offset != 3 || !next.IsZero() {
		t.Fatalf("%d records were queued, up to %v", len(queued(o.all[0])), o.marked())
	}
}
