// Package daemon wires the parts of `cachesync run` together.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/buffer"
	"github.com/cachesync/cachesync/internal/await"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/gateway"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/sweep"
	"github.com/cachesync/cachesync/pipeline"
)

// A daemon that is asked to stop goes on applying what was committed before, within these bounds.
const (
	drainFor     = 20 * time.Second
	stalledAfter = 3 * time.Second
)

// Options say how a daemon runs.
type Options struct {
	Roles   []deployment.Role
	Version string
	Log     *slog.Logger
}

type daemon struct {
	*deployment.Deployment
	Options
	name     string
	started  time.Time
	monitor  *health.Monitor
	sweeper  *sweep.Sweeper
	pipeline *pipeline.Pipeline
	gateway  *gateway.Gateway              // nil without that role
	buffer   atomic.Pointer[buffer.Buffer] // nil while this process has none open

	unready  atomic.Int64  // how many parts have yet to say that they are ready
	ready    chan struct{} // closed once none has
	stopping atomic.Bool
}

// Run runs the daemon until the context ends, and then drains it. It outlasts any
// server's failure, and returns an error only if that needs a person.
func Run(ctx context.Context, dep *deployment.Deployment, options Options) error {
	d := &daemon{Deployment: dep, Options: options, name: nodeName(dep), started: time.Now(), monitor: health.NewMonitor(options.Log), ready: make(chan struct{})}
	d.sweeper = sweep.New(d.Source, d.Sink, d.monitor)
	d.sweeper.Audit(d.Config.Caches)
	d.pipeline = &pipeline.Pipeline{Config: d.Config, Source: d.Source, Sink: d.Sink, Monitor: d.monitor, Node: d.name, Background: d.background()}

	defer d.closeBuffer()

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	wired := d.part()
	listening := d.part()
	finishGateway := d.startGateway(running, group)
	group.Go(func() error { return d.serveHTTP(running, listening) })
	group.Go(func() error { return d.report(running) })
	group.Go(func() error {
		if err := d.monitor.Keep(running, "start", d.preflight); err != nil || running.Err() != nil {
			return err
		}
		d.startRoles(running, group)
		wired()
		return nil
	})

	select {
	case <-ctx.Done():
		d.stopping.Store(true)
		finishGateway()
		d.drain(running)
		stop()
	case <-running.Done():
	}
	return group.Wait()
}

func (d *daemon) has(role deployment.Role) bool { return slices.Contains(d.Roles, role) }

func (d *daemon) startRoles(ctx context.Context, group *errgroup.Group) {
	start := func(run func(ready func()) error) {
		ready := d.part()
		group.Go(func() error { return run(ready) })
	}
	if d.Broker == nil && d.has(deployment.Capture) {
		start(func(ready func()) error { return d.pipeline.RunInProcess(ctx, ready) })
	}
	if d.Broker != nil && d.has(deployment.Capture) {
		start(func(ready func()) error { return d.pipeline.RunCapture(ctx, d.Broker, ready) })
	}
	if d.Broker != nil && d.has(deployment.Apply) {
		start(func(ready func()) error { return d.pipeline.RunApply(ctx, d.Broker, ready) })
	}
	if d.has(deployment.Apply) {
		d.startWarming(ctx, group)
	}
}

// part registers something that the daemon's readiness waits for, and returns what to call when it is ready.
// It may be called only while another part is not ready.
func (d *daemon) part() (ready func()) {
	d.unready.Add(1)
	return sync.OnceFunc(func() {
		if d.unready.Add(-1) == 0 {
			d.Log.Info("ready", "listen", d.Config.Listen)
			close(d.ready)
		}
	})
}

// drain waits for what is committed to reach Redis. What does not is applied by the next daemon.
func (d *daemon) drain(ctx context.Context) {
	d.Log.Info("stopping")
	stats := &d.pipeline.Stats
	if stats.Partitions.Load() == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainFor)
	var watch sync.WaitGroup
	defer watch.Wait()
	defer cancel()
	// A stream that stands still is waiting for a server or for another daemon, which may take any time.
	watch.Go(func() {
		defer cancel()
		for last := int64(-1); last != stats.Applied.Load() && ctx.Err() == nil; {
			last = stats.Applied.Load()
			_ = pace.Sleep(ctx, stalledAfter)
		}
	})
	if _, err := await.Stream(ctx, d.Source, d.Sink); err != nil {
		d.Log.Warn("stopping before the stream has drained; the next start goes on from here", "error", err)
	}
}

// nodeName tells daemons apart, and is the same when one restarts.
func nodeName(d *deployment.Deployment) string {
	host, _ := os.Hostname()
	dataDir, _ := filepath.Abs(d.Config.DataDir)
	return fmt.Sprintf("%s-%06x", host, xxh3.HashString(dataDir+" "+d.Config.Listen)>>40)
}
