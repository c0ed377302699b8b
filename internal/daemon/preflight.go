package daemon

import (
	"context"
	"errors"
	"strings"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/sweep"
)

// preflight refuses to start a capture that could not keep its promises, or that would destroy an application's values.
func (d *daemon) preflight(ctx context.Context, _ *health.Job) error {
	if !d.has(deployment.Capture) {
		return nil
	}
	if err := d.checkSettings(ctx); err != nil {
		return err
	}
	fits, err := d.Fits(ctx)
	if err != nil {
		return err
	}
	state, err := d.Sink.State(ctx)
	if err != nil {
		return err
	}
	var bindings []*source.Binding
	for _, fit := range fits {
		switch cache := fit.Cache; {
		case fit.Fault != nil && state.Term != nil && state.Term.Captures(cache.Name, cache.Fingerprint()):
			// The table changed under a cache that worked. That must not stop the others.
			d.Log.Error("a cache cannot be served", "cache", cache.Name, "error", fit.Fault)
		case fit.Fault != nil:
			return fit.Fault
		default:
			bindings = append(bindings, fit.Binding)
		}
	}
	err = sweep.FindForeign(ctx, d.Sink, state.Term, bindings)
	if foreign, ok := errors.AsType[*sweep.ForeignError](err); ok {
		return d.Fault(d.Config.Cache(foreign.Cache), foreign.Error())
	}
	return err
}

func (d *daemon) checkSettings(ctx context.Context) error {
	findings, err := d.Source.Inspect(ctx, config.Definitions(d.Config.Caches))
	var fatal []string
	for _, finding := range findings {
		if finding.Fatal {
			fatal = append(fatal, finding.Problem+"\n    "+finding.Fix)
		} else {
			d.Log.Warn(finding.Problem, "fix", finding.Fix)
		}
	}
	if len(fatal) > 0 {
		return &config.Error{File: d.Config.File, Message: "MySQL is not set up for capture:\n  " + strings.Join(fatal, "\n  ")}
	}
	return err
}
