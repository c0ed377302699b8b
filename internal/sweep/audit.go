package sweep

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/sink"
)

const (
	auditEvery    = time.Second
	auditPatience = 2 * time.Second
	// spareSteps bounds the SCANs of a turn beyond what its keys need, for a cache that is a small part of Redis.
	spareSteps = 20
	maxWatched = 100
)

// Audit is what the background comparison of one cache has found since the daemon started.
type Audit struct {
	Cache      string `json:"cache"`
	Compared   int64  `json:"compared"`
	Mismatches int64  `json:"mismatches"`
	Wrong      int    `json:"wrong"` // how many of those keys are still wrong, of the first 100
}

// auditor goes round one cache's keys. It only looks: repairing would hide the cause.
type auditor struct {
	source *source.Source
	sink   *sink.Sink
	cache  *config.Cache

	tour    sink.Tour
	queue   []string
	binding *source.Binding // nil when the table must be looked at again
	wrong   map[string]bool // checked at every turn, so that a key is reported once and a repair shows at once

	mu    sync.Mutex
	found Audit
}

// Audit has Run compare keys of the caches that ask for it. Call it before Run.
func (s *Sweeper) Audit(caches []*config.Cache) {
	for _, cache := range caches {
		if cache.Audit > 0 && cache.Format != config.Opaque {
			template, _ := cache.Template() // the configuration is valid
			s.auditors = append(s.auditors, &auditor{
				source: s.source, sink: s.sink, cache: cache, tour: sink.Tour{Prefix: template.Prefix()}, found: Audit{Cache: cache.Name},
			})
		}
	}
}

// Audits returns the findings so far, for the caches of which this process has compared a key.
func (s *Sweeper) Audits() (audits []Audit) {
	for _, a := range s.auditors {
		a.mu.Lock()
		if a.found.Compared > 0 {
			audits = append(audits, a.found)
		}
		a.mu.Unlock()
	}
	return audits
}

// forgetWrong is for when another process takes over, after which this one would not see a repair.
func (s *Sweeper) forgetWrong() {
	for _, a := range s.auditors {
		a.record(0, nil)
	}
}

// audit gives each cache a second's turn.
func (s *Sweeper) audit(ctx context.Context) (more bool, err error) {
	next := time.After(pace.Beat(auditEvery))
	for _, a := range s.auditors {
		news, err := a.turn(ctx)
		if err != nil {
			a.binding = nil
			if !source.IsUnusable(err) { // status says that of the cache itself
				return false, err
			}
		}
		if len(news) > 0 { // a key holds a row's values, so it is not logged
			s.monitor.Log.Error("the audit found keys that differ from MySQL; `cachesync verify` lists them", "cache", a.cache.Name, "keys", len(news), "first", news[0].Kind)
		}
	}
	select {
	case <-next:
	case <-ctx.Done():
	}
	return true, nil
}

// turn returns the wrong keys that are news.
func (a *auditor) turn(ctx context.Context) (news []Difference, err error) {
	if a.binding == nil {
		if a.binding, err = a.source.Bind(ctx, a.cache.Definition); err != nil {
			return nil, err
		}
	}
	keys, err := a.nextKeys(ctx)
	if err != nil {
		return nil, err
	}
	suspects := slices.Collect(maps.Keys(a.wrong))
	for chunk := range slices.Chunk(keys, keysAtOnce) {
		differences, err := compare(ctx, a.sink, a.binding, chunk, noneMarked)
		if err != nil {
			return nil, err
		}
		suspects = append(suspects, keysOf(differences)...)
	}
	if len(suspects) > 0 || len(a.binding.Tables) == 0 && a.cache.Query == "" {
		a.binding = nil // the table may have changed, or come
	}
	slices.Sort(suspects)
	c := confirmer{source: a.source, sink: a.sink, patience: auditPatience}
	wrong, _, err := c.confirm(ctx, a.cache, slices.Compact(suspects))
	if err != nil || c.stalled() != nil { // a stream that is behind shows as lag
		return nil, err
	}
	return a.record(len(keys), wrong), nil
}

// nextKeys returns a second's worth of keys, or fewer at the end of a round.
func (a *auditor) nextKeys(ctx context.Context) ([]string, error) {
	want := a.cache.Audit
	for steps, ended := 0, false; len(a.queue) < want && !ended && steps < spareSteps+want/100; steps++ {
		var keys []string
		var err error
		if keys, ended, err = a.sink.Step(ctx, &a.tour); err != nil {
			return nil, err
		}
		a.queue = append(a.queue, slices.DeleteFunc(keys, func(key string) bool { return !a.binding.Keys.Owns(key) })...)
	}
	keys := a.queue[:min(want, len(a.queue))]
	a.queue = a.queue[len(keys):]
	return keys, nil
}

func (a *auditor) record(compared int, wrong []Difference) (news []Difference) {
	a.mu.Lock()
	defer a.mu.Unlock()
	still := map[string]bool{}
	for _, d := range wrong {
		if a.wrong[d.Key] {
			still[d.Key] = true
		}
	}
	for _, d := range wrong {
		if a.wrong[d.Key] {
			continue
		}
		if a.found.Mismatches++; len(still) < maxWatched {
			still[d.Key], news = true, append(news, d)
		}
	}
	a.wrong, a.found.Wrong = still, len(still)
	a.found.Compared += int64(compared)
	return news
}
