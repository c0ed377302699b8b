package status

import (
	"context"
	"fmt"

	"github.com/cachesync/cachesync/internal/reader"
)

// hotKeysShown bounds the table for people. JSON has them all.
const hotKeysShown = 10

func (c *collector) addHotKeys(ctx context.Context) {
	if c.state == nil {
		return
	}
	var err error
	c.HotKeys, err = reader.HotKeys(ctx, c.Sink)
	c.failed("the hot keys", err)
}

func (r *Report) hotKeyRows() [][]string {
	rows := [][]string{{"HOT KEY", "CACHE", "READS/S"}}
	for _, k := range r.HotKeys[:min(len(r.HotKeys), hotKeysShown)] {
		rows = append(rows, []string{k.Key, k.Cache, fmt.Sprint(k.PerSecond)})
	}
	if more := len(r.HotKeys) - hotKeysShown; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %d more", more), "", ""})
	}
	return rows
}
