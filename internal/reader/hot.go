package reader

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/sink"
)

const (
	hotSubject     = "hot"
	hotReportEvery = 500 * time.Millisecond
	// hotReportLife lets a process that is restarted preload what it had found hot.
	hotReportLife = 15 * time.Second
)

// HotKey is a key that some process reads more often than its cache's hot.per_second.
type HotKey struct {
	Cache     string `json:"cache"`
	Key       string `json:"key"`
	PerSecond int64  `json:"per_second"` // an estimate, summed over the processes in which it is hot
}

type hotReport struct {
	Keys []HotKey `json:"keys"`
}

// HotKeys returns the keys that are hot in any process, hottest first.
func HotKeys(ctx context.Context, redis *sink.Sink) ([]HotKey, error) {
	reports, err := redis.Reports(ctx, hotSubject)
	if err != nil {
		return nil, err
	}
	rates := map[HotKey]int64{}
	for _, stored := range reports {
		var report hotReport
		if err := checkpoint.Decode([]byte(stored), &report); err != nil {
			return nil, err
		}
		for _, k := range report.Keys {
			rates[HotKey{Cache: k.Cache, Key: k.Key}] += k.PerSecond
		}
	}
	keys := make([]HotKey, 0, len(rates))
	for k, rate := range rates {
		k.PerSecond = rate
		keys = append(keys, k)
	}
	sortHottestFirst(keys)
	return keys, nil
}

// keepHot publishes the hot keys, and keeps them resident, for as long as there are any.
func (r *Reader) keepHot() {
	process := rand.Text()
	for r.raised(r.hotFound) {
		for r.tendHot(process) && pace.Sleep(r.ctx, hotReportEvery) == nil {
		}
	}
}

// tendHot reports whether any key is hot. It leaves Redis's errors to the reads, which meet them too.
func (r *Reader) tendHot(process string) bool {
	ctx, cancel := context.WithTimeout(r.ctx, redisTimeout)
	defer cancel()
	var report hotReport
	for _, c := range r.caches {
		if c.hot == nil {
			continue
		}
		hot := c.hot.list(c.Config.Name, r.now())
		report.Keys = append(report.Keys, hot...)
		if c.Config.Hot.Resident && len(hot) > 0 {
			_ = r.sink.Prolong(ctx, &c.Config.Definition, namesOf(hot, c.Config.Name))
		}
	}
	life := hotReportLife
	if len(report.Keys) == 0 {
		life = 0
	}
	_ = r.sink.Report(ctx, hotSubject, process, checkpoint.Encode(report), life)
	return life > 0
}

// namesOf returns those of the keys that are a cache's.
func namesOf(keys []HotKey, cache string) (names []string) {
	for _, k := range keys {
		if k.Cache == cache {
			names = append(names, k.Key)
		}
	}
	return names
}
