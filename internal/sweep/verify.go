package sweep

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

const (
	suspectsAtOnce = 1000 // confirming costs a wait for the stream, however many keys share it
	cachesAtOnce   = 8
	maxListed      = 1000

	// How long Verify waits for the stream, with and without a daemon.
	livePatience, deadPatience = 30 * time.Second, time.Second
)

// Verification is what Verify found.
type Verification struct {
	OK     bool       `json:"ok"` // every cache that can be compared was, and is right or was repaired
	Caches []*Verdict `json:"caches"`

	DaemonRunning bool `json:"daemon_running"`
	// Stalled says why the stream was given up on, if it was. Keys may then differ only because it has yet to reach them.
	Stalled string `json:"stalled,omitempty"`
}

// Verdict is what was found in one cache.
type Verdict struct {
	Cache   string `json:"cache"`
	Skipped string `json:"skipped,omitempty"` // why it was not compared

	Checked     int          `json:"checked"`  // keys and "no such row" markers
	Changing    int          `json:"changing"` // keys that were being written whenever they were looked at
	Different   int          `json:"different"`
	Repaired    int          `json:"repaired"`
	Differences []Difference `json:"differences"` // the first of them

	cache    *config.Cache
	suspects []string
}

// VerifyOptions say what Verify does.
type VerifyOptions struct {
	Caches        []*config.Cache
	Repair        bool
	DaemonRunning bool
}

type verifier struct {
	*deployment.Deployment
	VerifyOptions

	confirmer confirmer

	mu       sync.Mutex // guards the verdicts while keys are being walked
	verdicts map[*target]*Verdict
}

// Verify compares every key of some caches with MySQL, in bounded memory. While the stream flows it raises no false alarm.
func Verify(ctx context.Context, d *deployment.Deployment, options VerifyOptions) (*Verification, error) {
	v := &verifier{Deployment: d, VerifyOptions: options, verdicts: map[*target]*Verdict{}}
	v.confirmer = confirmer{source: d.Source, sink: d.Sink, patience: deadPatience}
	if options.DaemonRunning {
		v.confirmer.patience = livePatience
	}
	found := &Verification{OK: true, DaemonRunning: options.DaemonRunning}
	targets, err := v.choose(ctx, found)
	if err == nil && len(targets) > 0 {
		err = v.run(ctx, targets)
	}
	if err != nil {
		return nil, err
	}
	for _, verdict := range found.Caches {
		found.OK = found.OK && verdict.Different == verdict.Repaired
	}
	if reason := v.confirmer.stalled(); reason != nil {
		found.Stalled = reason.Error()
	}
	return found, nil
}

// choose gives each cache a verdict, and returns those that can be compared.
func (v *verifier) choose(ctx context.Context, found *Verification) (targets []*target, err error) {
	fits, err := v.Fits(ctx)
	if err != nil {
		return nil, err
	}
	state, err := v.Sink.State(ctx)
	if err != nil {
		return nil, err
	}
	server, err := v.Source.Server(ctx)
	if err != nil {
		return nil, err
	}
	for _, fit := range fits {
		if !slices.Contains(v.Caches, fit.Cache) {
			continue
		}
		verdict := &Verdict{Cache: fit.Cache.Name, Differences: []Difference{}, cache: fit.Cache}
		found.Caches = append(found.Caches, verdict)
		if fit.Cache.Format == config.Opaque {
			verdict.Skipped = "it is opaque: only the application knows its values"
			continue
		}
		if fit.Binding != nil && fit.Binding.Volatile != "" {
			verdict.Skipped = "its query uses " + fit.Binding.Volatile + ", so its values are right only to within its ttl"
			continue
		}
		if verdict.Skipped, err = v.obstacle(ctx, fit, state, server); err != nil {
			return nil, err
		} else if verdict.Skipped != "" {
			found.OK = false
			continue
		}
		t := &target{keys: []*schema.Keys{fit.Binding.Keys}, binding: fit.Binding}
		targets, v.verdicts[t] = append(targets, t), verdict
	}
	return targets, nil
}

// obstacle says why a cache must be left alone, or is empty.
func (v *verifier) obstacle(ctx context.Context, fit deployment.Fit, state *sink.State, server source.Server) (string, error) {
	if fit.Fault != nil {
		return fit.Fault.Error(), nil
	}
	if err := state.Captured(server.ID, fit.Cache.Name, fit.Cache.Fingerprint()); errors.Is(err, sink.ErrNotCaptured) {
		return err.Error(), nil
	}
	if !v.Repair {
		return "", nil
	}
	err := FindForeign(ctx, v.Sink, state.Term, []*source.Binding{fit.Binding})
	if foreign, ok := errors.AsType[*ForeignError](err); ok {
		return foreign.Error(), nil
	}
	return "", err
}

func (v *verifier) run(ctx context.Context, targets []*target) error {
	pass, err := v.Sink.OpenPass(ctx)
	if err != nil {
		return err
	}
	defer pass.Close()
	owners := newOwners(targets, nil)
	err = owners.walk(ctx, pass, func(ctx context.Context, t *target, keys []string) error { return v.check(ctx, t, keys, noneMarked) })
	if err != nil {
		return err
	}
	err = pass.NoRows(ctx, owners.owns, func(keys []string) error {
		return owners.share(keys, func(t *target, keys []string) error { return v.check(ctx, t, keys, allMarked) })
	})
	if err != nil {
		return err
	}
	if err := v.decideAll(ctx); err != nil {
		return err
	}
	var repaired []*config.Cache
	for _, verdict := range v.verdicts {
		if verdict.Repaired > 0 && v.DaemonRunning {
			repaired = append(repaired, verdict.cache)
		}
	}
	if err := pass.Unbroken(ctx); err != nil || len(repaired) == 0 {
		return err
	}
	return v.confirmer.settle(ctx, repaired...) // so that keys are back which rewrite mode reloads
}

func (v *verifier) check(ctx context.Context, t *target, keys []string, markedNoRow func(int) bool) error {
	differences, err := compare(ctx, v.Sink, t.binding, keys, markedNoRow)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	verdict := v.verdicts[t]
	verdict.Checked += len(keys)
	if verdict.suspects = append(verdict.suspects, keysOf(differences)...); len(verdict.suspects) < suspectsAtOnce {
		return nil
	}
	return v.decide(ctx, verdict)
}

// decideAll takes several caches at once, since nearly all of the time goes in waiting for the one stream.
func (v *verifier) decideAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cachesAtOnce)
	for _, verdict := range v.verdicts {
		group.Go(func() error { return v.decide(ctx, verdict) })
	}
	return group.Wait()
}

// decide confirms a cache's suspects, and repairs them if that was asked for.
func (v *verifier) decide(ctx context.Context, verdict *Verdict) error {
	slices.Sort(verdict.suspects)
	wrong, changing, err := v.confirmer.confirm(ctx, verdict.cache, slices.Compact(verdict.suspects))
	if err != nil {
		return err
	}
	verdict.suspects = nil
	verdict.Changing += changing
	verdict.Different += len(wrong)
	verdict.Differences = append(verdict.Differences, wrong[:min(len(wrong), maxListed-len(verdict.Differences))]...)
	if v.Repair {
		verdict.Repaired += len(wrong)
		_, err = repair(ctx, v.Sink, &verdict.cache.Definition, wrong)
	}
	return err
}
