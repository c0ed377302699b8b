package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cachesync/cachesync/internal/console"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/metrics"
	"github.com/cachesync/cachesync/internal/status"
)

// serveHTTP keeps trying for its address, which a daemon that is about to stop may still have.
func (d *daemon) serveHTTP(ctx context.Context, ready func()) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", d.readyz)
	// Requests share what these return, so they run under the daemon's context and not under a request's.
	mux.Handle("GET /metrics", metrics.Handler(d.Deployment, d.node, func() status.Vitals { return status.Glance(ctx, d.Deployment) }))
	mux.Handle("GET /", console.Handler(d.Config, func() *status.Report { return status.Collect(ctx, d.Deployment) }))
	return d.monitor.Keep(ctx, "listen", func(ctx context.Context, job *health.Job) error {
		listener, err := net.Listen("tcp", d.Config.Listen)
		if err != nil {
			return fmt.Errorf("%w: free the address, or set another in `listen`", err)
		}
		job.Working()
		ready()
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		return server.Serve(listener)
	})
}

// readyz stays 200 through a server's outage, since no commit is missed meanwhile.
func (d *daemon) readyz(w http.ResponseWriter, _ *http.Request) {
	switch {
	case d.stopping.Load():
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case d.unready.Load() > 0:
		http.Error(w, "starting", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ready")
	}
}
