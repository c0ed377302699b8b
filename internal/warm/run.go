package warm

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/sink"
)

// Trigger says why a run was made.
type Trigger string

// The triggers.
const (
	OnStart   Trigger = "on_start"
	Emptied   Trigger = "redis_emptied"
	Scheduled Trigger = "schedule"
	Command   Trigger = "command"
	Replayed  Trigger = "replay"
)

// State says how a run stands.
type State string

// The states.
const (
	Running     State = "running"
	Done        State = "done"
	Failed      State = "failed"
	Interrupted State = "interrupted"
)

// Counts is what became of keys. Those neither loaded nor failed were there already, or have no row.
type Counts struct {
	Keys   int64 `json:"keys"`
	Loaded int64 `json:"loaded"`
	Failed int64 `json:"failed,omitempty"`

	Failure string `json:"failure,omitempty"` // why one of them failed
}

func (c *Counts) add(more Counts) {
	c.Keys, c.Loaded, c.Failed = c.Keys+more.Keys, c.Loaded+more.Loaded, c.Failed+more.Failed
	c.Failure = cmp.Or(c.Failure, more.Failure)
}

// Run is the record of one warm-up of a cache.
type Run struct {
	ID      string  `json:"id"`
	Cache   string  `json:"cache"`
	Trigger Trigger `json:"trigger"`
	By      string  `json:"by"` // its coordinator
	State   State   `json:"state"`
	Error   string  `json:"error,omitempty"`

	Started time.Time `json:"started"`
	Updated time.Time `json:"updated"`

	Counts
	Total   int64    `json:"total"`             // keys; an estimate until the run is done
	Skipped int64    `json:"skipped,omitempty"` // what a replayed file holds besides the cache's keys
	More    bool     `json:"more,omitempty"`    // per_run has left rows for the next run
	Workers []Worker `json:"workers"`
}

// Worker is one process's share of a run.
type Worker struct {
	Name   string `json:"name"`
	Ranges int64  `json:"ranges"` // that it finished
	Counts
}

// PerSecond returns the run's rate in keys.
func (r *Run) PerSecond() float64 {
	return float64(r.Keys) / max(r.Updated.Sub(r.Started), time.Millisecond).Seconds()
}

// Left returns the time that the run still needs at that rate, or 0 if that cannot be told.
func (r *Run) Left() time.Duration {
	if r.Keys == 0 || r.State != Running {
		return 0
	}
	return time.Duration(float64(r.Total-r.Keys) / r.PerSecond() * float64(time.Second))
}

// credit counts what a mark says.
func (r *Run) credit(m mark) {
	at, known := slices.BinarySearchFunc(r.Workers, m.Worker, func(w Worker, name string) int { return cmp.Compare(w.Name, name) })
	if !known {
		r.Workers = slices.Insert(r.Workers, at, Worker{Name: m.Worker})
	}
	if m.Finished {
		r.Workers[at].Ranges++
	}
	r.Workers[at].add(m.Counts)
	r.add(m.Counts)
}

// Runs returns the latest run of each cache that has had one.
func Runs(ctx context.Context, redis *sink.Sink, caches []*config.Cache) (runs []Run, err error) {
	for _, cache := range caches {
		page, err := redis.WarmBook(cache.Name).Read(ctx)
		if err != nil {
			return nil, err
		}
		run, err := latest(page)
		if err != nil {
			return nil, err
		} else if run.ID != "" {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func latest(page sink.WarmPage) (Run, error) {
	run, err := decode[Run](page.Run)
	if run.State == Running && !page.Live {
		run.State = Interrupted
	}
	return run, err
}
