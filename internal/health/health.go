// Package health keeps a daemon's jobs running through failures, and says what is wrong with them.
package health

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Second
	logAgain   = time.Minute // a problem that lasts is logged this often
)

// Problem is why a job is not working.
type Problem struct {
	Job    string    `json:"job"`
	Error  string    `json:"error"`
	Since  time.Time `json:"since"`
	logged time.Time
}

// Monitor knows the state of a process's jobs.
type Monitor struct {
	Log *slog.Logger

	mu       sync.Mutex
	problems map[*Job]Problem
}

// NewMonitor returns a monitor that logs when a job fails and when it recovers.
func NewMonitor(log *slog.Logger) *Monitor {
	return &Monitor{Log: log, problems: map[*Job]Problem{}}
}

// Problems returns what is wrong now.
func (m *Monitor) Problems() []Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.problems), func(a, b Problem) int { return cmp.Compare(a.Job, b.Job) })
}

// Job is one thing that a daemon keeps doing.
type Job struct {
	monitor *Monitor
	name    string
	failing atomic.Bool
}

// Job returns a job that is working.
func (m *Monitor) Job(name string) *Job { return &Job{monitor: m, name: name} }

// Failing records why the job is not working.
func (j *Job) Failing(err error) {
	m := j.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	problem, lasting := m.problems[j]
	if !lasting {
		problem = Problem{Job: j.name, Since: time.Now()}
	}
	// Errors that differ only in a port or a position would flood the log.
	quiet := time.Since(problem.logged)
	if quiet > logAgain || problem.Error != err.Error() && (quiet > logAgain/6 || time.Since(problem.Since) < lastRetry/4) {
		m.Log.Error("failing; retrying", "job", j.name, "error", err)
		problem.logged = time.Now()
	}
	problem.Error = err.Error()
	m.problems[j] = problem
	j.failing.Store(true)
}

// Working records that the job has made progress. It is cheap to call often.
func (j *Job) Working() {
	if j.failing.Load() {
		j.forget()
		j.monitor.Log.Info("working again", "job", j.name)
	}
}

func (j *Job) forget() {
	j.monitor.mu.Lock()
	defer j.monitor.mu.Unlock()
	delete(j.monitor.problems, j)
	j.failing.Store(false)
}

// Keep calls run again whenever it fails, until it returns nil or the context ends.
// It returns an error only if that needs a person: a bad configuration, or data of a newer version.
func (m *Monitor) Keep(ctx context.Context, name string, run func(context.Context, *Job) error) error {
	job := m.Job(name)
	defer job.forget()
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := run(ctx, job)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if _, bad := errors.AsType[*config.Error](err); bad || errors.Is(err, checkpoint.ErrNewerFormat) {
			return err
		}
		if !job.failing.Load() {
			pause = firstRetry
		}
		if restart, expected := errors.AsType[Restart](err); expected {
			m.Log.Info("starting again", "job", name, "reason", restart.Reason)
		} else {
			job.Failing(err)
		}
		if pace.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// Restart is an error that asks for a job to be run again, though nothing is wrong with it.
type Restart struct{ Reason string }

func (r Restart) Error() string { return r.Reason }
