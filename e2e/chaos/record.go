package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// record is what a run has done and found. It is safe for concurrent use.
type record struct {
	began time.Time

	mu                           sync.Mutex
	faults, operations, failures tally
	lastFailures                 map[string]error // by operation
	violations                   []string
	events                       []string
}

type tally map[string]int

func newRecord() *record {
	return &record{began: time.Now(), faults: tally{}, operations: tally{}, failures: tally{}, lastFailures: map[string]error{}}
}

func (r *record) add(to tally, name string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	to[name] += n
}

func (r *record) fail(operation string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[operation]++
	r.lastFailures[operation] = err
}

func (r *record) count(operation string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.operations[operation]
}

func (r *record) note(to *[]string, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*to = append(*to, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *record) violate(promise int, format string, args ...any) {
	r.note(&r.violations, "promise %d: %s", promise, fmt.Sprintf(format, args...))
}

func (r *record) violated() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.violations) > 0
}

// summary tells of the last failures and faults too, if the run failed.
func (r *record) summary(failed bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := []string{
		time.Since(r.began).Round(time.Second).String(),
		"faults: " + r.faults.String(),
		"operations: " + r.operations.String(),
		"operations that failed: " + r.failures.String(),
		fmt.Sprint("violations: ", len(r.violations)),
	}
	lines = append(lines, r.violations[:min(10, len(r.violations))]...)
	if failed {
		for operation, err := range r.lastFailures {
			lines = append(lines, fmt.Sprintf("%s last failed with: %v", operation, err))
		}
		lines = append(lines, r.events[max(0, len(r.events)-2*faultsPerRound):]...)
	}
	return strings.Join(lines, "\n  ")
}

func (t tally) String() string {
	total, parts := 0, []string{}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		total, parts = total+t[name], append(parts, fmt.Sprint(name, " ", t[name]))
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, ", "))
}

// history holds when each of a row's rising versions was known to be committed.
type history struct {
	mu      sync.Mutex
	commits []commit
}

type commit struct {
	at      time.Time
	version int64
}

func (h *history) committed(version int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commits = append(h.commits, commit{time.Now(), version})
}

// before returns a version that the row had reached by then.
func (h *history) before(then time.Time) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range slices.Backward(h.commits) {
		if c.at.Before(then) {
			return c.version
		}
	}
	return 0
}
