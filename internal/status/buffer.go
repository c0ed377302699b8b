package status

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/write"
)

// overdueAfter is how long past buffer.flush_every a write may wait before that is a problem.
const overdueAfter = 10 * time.Second

func (c *collector) addBuffers(context.Context) {
	owned := slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Buffer != nil && n.Buffer.Owner })
	if c.Config.WritesBehind() && len(c.Nodes) > 0 && !owned {
		c.problem("run a daemon with the gateway role; if the last owner is gone for good, see `cachesync buffer adopt`",
			"no running daemon owns the write buffer, so writes are refused")
	}
	for _, node := range c.Nodes {
		b := node.Buffer
		if b == nil {
			continue
		}
		if b.Parked > 0 {
			c.problem("see `cachesync buffer parked` on that machine", "%s has %s", node.Name, display.Count(int64(b.Parked), "parked write"))
		}
		if oldest := Seconds(b.OldestSeconds); oldest.Duration() > c.Config.Buffer.FlushEvery+overdueAfter {
			c.problem("", "%s has writes that have waited %s for MySQL", node.Name, oldest.String())
		}
	}
}

// BufferHeadings are the headings of BufferCells.
func BufferHeadings() []string { return []string{"BUFFER", "PENDING", "OLDEST", "PARKED", "SIZE"} }

// BufferCells words a buffer's state.
func BufferCells(b *write.Status) []string {
	role, oldest := "standby", "-"
	if b.Owner {
		role = "owner"
	}
	if b.Pending > 0 {
		oldest = new(Seconds(b.OldestSeconds)).String()
	}
	return []string{role, strconv.FormatUint(b.Pending, 10), oldest, strconv.FormatUint(b.Parked, 10), humanize.IBytes(b.Bytes) + " of " + humanize.IBytes(b.MaxBytes)}
}

func (r *Report) bufferRows() [][]string {
	rows := [][]string{append(BufferHeadings(), "DAEMON")}
	for _, node := range r.Nodes {
		if node.Buffer != nil {
			rows = append(rows, append(BufferCells(node.Buffer), node.Name))
		}
	}
	return rows
}
