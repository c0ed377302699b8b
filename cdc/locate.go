package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
)

// Locator finds, by reading the binlog, the checkpoint that an operator means, and refuses
// one that the server cannot serve. A checkpoint that it returns has a position and the
// GTIDs before it. Its Time is that of the next commit, and zero if there is none yet.
type Locator struct {
	MySQL   config.MySQL
	Present source.Sample
	Logs    []source.Log // listed after Present was sampled
}

// NewLocator returns a locator for the binlog as it is now.
func NewLocator(ctx context.Context, cfg config.MySQL, src *source.Source) (l *Locator, err error) {
	l = &Locator{MySQL: cfg}
	if l.Present, err = src.Sample(ctx); err == nil {
		l.Logs, err = src.Logs(ctx)
	}
	return l, err
}

func startOf(file string) checkpoint.Checkpoint {
	return checkpoint.Checkpoint{Position: checkpoint.Position{File: file, Offset: firstEvent}}
}

// ByPosition checks that a position lies between two transactions.
func (l *Locator) ByPosition(ctx context.Context, at checkpoint.Position) (none checkpoint.Checkpoint, err error) {
	oldest := l.Logs[0].Name
	switch i := slices.IndexFunc(l.Logs, func(log source.Log) bool { return log.Name == at.File }); {
	case at.Compare(checkpoint.Position{File: oldest}) < 0:
		return none, fmt.Errorf("%s has been purged: the oldest binlog is %s", at.File, oldest)
	case at.Compare(l.Present.Position) > 0:
		return none, fmt.Errorf("%s is beyond the end of the binlog, which is at %s", at, l.Present.Position)
	case i < 0:
		return none, fmt.Errorf("the server has no binlog named %s: it has %s to %s", at.File, oldest, l.Present.Position.File)
	case at.Offset > l.Logs[i].Size:
		return none, fmt.Errorf("%s is beyond the end of that file, which is at %d", at, l.Logs[i].Size)
	}
	before := startOf(at.File).Position
	g, err := l.walk(ctx, startOf(at.File), func(g *gap) bool {
		if g.last().Compare(at) < 0 {
			before = g.last()
		}
		return g.last().Compare(at) >= 0
	})
	if err != nil {
		return none, err
	}
	// The end of a file, after its notice of the next one, is the start of that.
	endsFile := slices.Contains(l.Logs, source.Log{Name: at.File, Size: at.Offset}) && g.last().File != at.File
	switch {
	case endsFile:
		return g.checkpoint(g.last())
	case slices.Contains(g.positions, at):
		return g.checkpoint(at)
	}
	return none, fmt.Errorf("%s is not a transaction boundary: the nearest are %s and %s", at, before, g.last())
}

// ByGTID finds the first transaction that is not in a set.
func (l *Locator) ByGTID(ctx context.Context, gtids string) (none checkpoint.Checkpoint, err error) {
	if server := l.Present.Server; !server.GTIDs && !server.MariaDB {
		return none, errors.New("the server's gtid_mode is not ON: give a position or a time")
	}
	gtids = strings.Join(strings.Fields(gtids), "") // MySQL prints a set on several lines
	// MySQL itself would pass over GTIDs that it has never seen, and start from somewhere else.
	if executed, err := Executed(l.Present, gtids); err != nil {
		return none, err
	} else if !executed {
		return none, fmt.Errorf("the server has not executed all of the GTIDs %q: it has %q", gtids, l.Present.GTID)
	}
	g, err := l.walk(ctx, checkpoint.Checkpoint{GTID: gtids}, func(*gap) bool { return true })
	if err != nil {
		return none, err
	}
	return g.checkpoint(g.last())
}

// ByTime finds the first transaction that was committed at or after a time.
func (l *Locator) ByTime(ctx context.Context, when time.Time) (none checkpoint.Checkpoint, err error) {
	if when.After(l.Present.Time) {
		return none, fmt.Errorf("%s is in the future: MySQL's clock says %s", stamp(when), stamp(l.Present.Time))
	}
	if l.Present.Server.MariaDB { // it logs whole seconds
		when = when.Truncate(time.Second)
	}
	oldest, err := l.created(ctx, l.Logs[0].Name)
	if err != nil {
		return none, err
	}
	if when.Before(oldest) {
		return none, fmt.Errorf("%s is before the oldest binlog that has not been purged, which begins at %s", stamp(when), stamp(oldest))
	}
	// A file's time is in whole seconds, so the file before may have commits from the same one.
	later, _ := slices.BinarySearchFunc(l.Logs, when.Truncate(time.Second), func(log source.Log, second time.Time) int {
		created, failure := l.created(ctx, log.Name)
		err = errors.Join(err, failure)
		return created.Compare(second)
	})
	if err != nil {
		return none, err
	}
	g, err := l.walk(ctx, startOf(l.Logs[max(later-1, 0)].Name), func(g *gap) bool { return !g.next.Before(when) })
	if err != nil {
		return none, err
	}
	return g.checkpoint(g.last())
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (l *Locator) created(ctx context.Context, file string) (time.Time, error) {
	d, err := openDump(ctx, l.MySQL, l.Present.Server, startOf(file))
	if err != nil {
		return time.Time{}, err
	}
	defer d.close()
	for d.fileCreated == 0 && err == nil {
		_, err = d.next()
	}
	return time.Unix(int64(d.fileCreated), 0), err
}
