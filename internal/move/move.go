// Package move changes the checkpoint for an operator. A change is only a request, left in
// Redis: the capture makes it, now or at its next start, by beginning a term that resyncs
// every cache. So no change can race with a daemon, or leave a stale key.
package move

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

// madeWithin bounds the wait for a running daemon to make a move.
const madeWithin = time.Minute

// Target finds where to move to.
type Target func(context.Context, *cdc.Locator) (checkpoint.Checkpoint, error)

// Now is the end of the binlog.
func Now(_ context.Context, l *cdc.Locator) (checkpoint.Checkpoint, error) {
	return checkpoint.Checkpoint{Position: l.Present.Position, GTID: l.Present.GTID}, nil
}

// Plan is a move that the server can serve.
type Plan struct {
	From       *status.Point `json:"from,omitempty"`
	To         *status.Point `json:"to"`
	NextCommit time.Time     `json:"next_commit,omitzero"` // the time of the first transaction that will be read

	// Made says that a daemon captures from there. Until then the request waits for one.
	Made bool `json:"made"`
}

// Prepare finds the target. It changes nothing.
func Prepare(ctx context.Context, d *deployment.Deployment, target Target) (*Plan, error) {
	if err := d.Ping(ctx); err != nil {
		return nil, err
	}
	locator, err := cdc.NewLocator(ctx, d.Config.MySQL, d.Source)
	if err != nil {
		return nil, err
	}
	to, err := target(ctx, locator)
	if err != nil {
		return nil, err
	}
	return &Plan{
		From:       status.Collect(ctx, d).Capture,
		To:         &status.Point{Server: locator.Present.Server.ID, Position: to.Position, GTID: to.GTID},
		NextCommit: to.Time.UTC(),
	}, nil
}

// Preview says what the move would do.
func (p *Plan) Preview(w io.Writer) {
	rows := [][]string{{"From", p.From.String()}, {"To", p.To.String()}}
	if !p.NextCommit.IsZero() {
		rows = append(rows, []string{"Next commit", p.NextCommit.Format(time.DateTime) + " UTC"})
	}
	display.Table(w, rows...)
	if p.From != nil && p.From.Server == p.To.Server {
		switch p.To.Position.Compare(p.From.Position) {
		case -1:
			fmt.Fprintln(w, "This goes back: the changes in between are captured again.")
		case +1:
			fmt.Fprintln(w, "This skips ahead: the changes in between are never captured.")
		}
	}
	fmt.Fprintln(w, "Every cache will be resynced, so no key stays stale. Opaque caches will be emptied.")
}

// Make requests the move, and returns once it is made, or at once if no daemon could make it.
func (p *Plan) Make(ctx context.Context, d *deployment.Deployment, reason string) error {
	request := checkpoint.Move{Position: p.To.Position, GTID: p.To.GTID, Server: p.To.Server, Reason: reason, Requested: time.Now()}
	if err := d.Sink.RequestMove(ctx, request); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, madeWithin)
	defer cancel()
	err := pace.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		waiting, err := d.Sink.RequestedMove(ctx)
		if p.Made = err == nil && waiting == nil; p.Made || err != nil {
			return true, err
		}
		if !waiting.Requested.Equal(request.Requested) {
			return true, errors.New("another request has replaced it")
		}
		nodes, err := status.Nodes(ctx, d.Sink)
		return !status.AnyHas(nodes, deployment.Capture), err
	})
	if err != nil {
		return fmt.Errorf("the move was requested, but not seen to be made (`cachesync status` says why): %w", err)
	}
	return nil
}

// Print says what came of the move.
func (p *Plan) Print(w io.Writer) {
	if p.Made {
		fmt.Fprintln(w, "The checkpoint has moved. `cachesync wait` returns when the resync is done.")
	} else {
		fmt.Fprintln(w, "The daemon is not running. It will capture from there when it starts.")
	}
}
