package status

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/sink"
)

// Filter is the state of a cache's filter. The figures are those of the build that serves.
type Filter struct {
	Cache    string `json:"cache"`
	Kind     string `json:"kind"`
	Serving  bool   `json:"serving"`  // else every read is let through
	Building bool   `json:"building"` // the first, or a replacement

	Built      time.Time `json:"built,omitzero"` // when that build began
	Keys       uint64    `json:"keys"`           // an estimate, which counts deleted keys that it still holds
	Capacity   uint64    `json:"capacity"`
	Bytes      int       `json:"bytes"`
	Shards     int       `json:"shards"`
	LostShards int       `json:"lost_shards"`
	ErrorRate  float64   `json:"error_rate"` // an estimate
	Configured float64   `json:"configured_error_rate"`
}

const sampledShards = 8

// Filters describes the filters of those caches that have one.
func Filters(ctx context.Context, redis *sink.Sink, state *sink.State, caches []*config.Cache) ([]Filter, error) {
	var all []Filter
	for _, cache := range caches {
		if cache.Filter == nil {
			continue
		}
		serving, building := state.Filters(cache.Name)
		f := Filter{Cache: cache.Name, Kind: cache.Filter.Kind, Building: building != nil, ErrorRate: 1, Configured: cache.Filter.ErrorRate}
		if serving != nil {
			found, err := redis.MeasureFilter(ctx, serving, sampledShards)
			if err != nil {
				return nil, err
			}
			layout := serving.Layout
			f.Serving, f.Built, f.Kind = true, time.UnixMicro(serving.ID), string(layout.Kind)
			f.Capacity, f.Bytes, f.Shards = layout.Capacity, layout.Size(), layout.Shards()
			f.Keys, f.ErrorRate, f.LostShards = found.Keys, found.ErrorRate, found.Lost
		}
		all = append(all, f)
	}
	return all, nil
}

func (c *collector) addFilters(ctx context.Context) {
	if c.state != nil {
		var err error
		c.Filters, err = Filters(ctx, c.Sink, c.state, c.Config.Caches)
		c.failed("the filters", err)
	}
}

// PrintFilters writes a table of filters.
func PrintFilters(w io.Writer, filters []Filter) { display.Table(w, filterRows(filters)...) }

func filterRows(filters []Filter) [][]string {
	rows := [][]string{{"FILTER", "KIND", "KEYS", "CAPACITY", "SIZE", "ERROR RATE", "STATE"}}
	for _, f := range filters {
		figures := []string{"-", "-", "-", "-"}
		if f.Serving {
			figures = []string{
				fmt.Sprint("~", f.Keys), fmt.Sprint(f.Capacity), humanize.IBytes(uint64(f.Bytes)),
				fmt.Sprintf("~%s%% (limit %s%%)", humanize.FtoaWithDigits(100*f.ErrorRate, 4), humanize.Ftoa(100*f.Configured)),
			}
		}
		rows = append(rows, append(append([]string{f.Cache, f.Kind}, figures...), f.state()))
	}
	return rows
}

func (f *Filter) state() string {
	switch {
	case !f.Serving && f.Building:
		return "being built; lets every read through"
	case !f.Serving:
		return "not built; lets every read through"
	case f.Building:
		return "serving, and being replaced"
	case f.LostShards > 0:
		return fmt.Sprintf("serving, without %d of %s", f.LostShards, display.Count(f.Shards, "shard"))
	}
	return "serving"
}
