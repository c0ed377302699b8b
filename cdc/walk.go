package cdc

import (
	"context"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/checkpoint"
)

// gap is the stretch of the binlog between two transactions. Capture can start at any of its positions.
type gap struct {
	positions []checkpoint.Position // rising; the last is where the next transaction starts
	gtids     *gtidSet              // of all before it
	next      time.Time             // when the next transaction was committed; zero at the binlog's end
}

func (g *gap) last() checkpoint.Position { return g.positions[len(g.positions)-1] }

// checkpoint returns the checkpoint at one of the gap's positions.
func (g *gap) checkpoint(at checkpoint.Position) (checkpoint.Checkpoint, error) {
	_, err := g.gtids.takeRecent()
	return checkpoint.Checkpoint{Position: at, GTID: g.gtids.String(), Time: g.next}, err
}

// walk reads the binlog, from the start of a file or after a set of GTIDs, and returns the
// first gap that is wanted, or else the one at which MySQL stood when it was sampled.
func (l *Locator) walk(ctx context.Context, from checkpoint.Checkpoint, wanted func(*gap) bool) (*gap, error) {
	gtids, err := parseGTIDSet(l.Present.Server, from.GTID)
	if err != nil {
		return nil, err
	}
	d, err := openDump(ctx, l.MySQL, l.Present.Server, from)
	if err != nil {
		return nil, err
	}
	defer d.close()
	g, tx := &gap{gtids: gtids}, new(transaction)
	for inside := false; ; {
		e, err := d.next()
		switch {
		case err != nil:
		case isGTID(e.EventType):
			if err := tx.begin(&e, d.position); err != nil {
				return nil, err
			}
			if g.positions, g.next = append(g.positions, tx.start), tx.time; wanted(g) {
				return g, nil
			}
			gtids.add(tx.gtid)
			inside, g.positions, g.next = true, g.positions[:0], time.Time{}
		case !inside:
			err = gtids.addEarlier(&e)
		case e.EventType != replication.TABLE_MAP_EVENT: // no table is of interest
			var end ending
			end, err = tx.add(ctx, &e, nil, func(step) error { return nil })
			inside = end == unfinished && e.EventType != replication.ROTATE_EVENT
		}
		if err != nil {
			return nil, err
		}
		if inside || d.position.File == "" {
			continue
		}
		g.positions = append(g.positions, d.position)
		if d.position.Compare(l.Present.Position) >= 0 {
			return g, nil
		}
	}
}

// addEarlier takes in the list, at the head of a file, of the transactions before that file.
func (s *gtidSet) addEarlier(e *event) error {
	switch e.EventType {
	case replication.PREVIOUS_GTIDS_EVENT:
		var previous replication.PreviousGTIDsEvent
		if err := previous.Decode(e.body); err != nil {
			return err
		}
		return s.mysql.Update(previous.GTIDSets)
	case replication.MARIADB_GTID_LIST_EVENT:
		var list replication.MariadbGTIDListEvent
		if err := list.Decode(e.body); err != nil {
			return err
		}
		for _, last := range list.GTIDs {
			if last.SequenceNumber > s.domains[last.DomainID].SequenceNumber {
				s.domains[last.DomainID] = last
			}
		}
	}
	return nil
}
