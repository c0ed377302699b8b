// Package gateway serves the read path to any Redis client.
package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/health"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/write"
)

const acceptAgainAfter = 50 * time.Millisecond

// Options are what a gateway is made of.
type Options struct {
	Config  *config.Config
	Reader  *reader.Reader
	Writes  *write.Router
	Version string
}

// Gateway is a server of the Redis protocol.
type Gateway struct {
	Options
	limits   limits
	commands map[string]*command
	started  time.Time
	memory   budget
	sizes    map[*reader.Cache]*sizeGuess

	open     atomic.Int64 // connections, with those that are being refused
	accepted atomic.Int64
	refused  atomic.Int64
	requests atomic.Int64
}

// Stats are a gateway's counters.
type Stats struct {
	Connections int64 `json:"connections"`
	Refused     int64 `json:"refused"` // connections ended for passing a limit or breaking the protocol
	Requests    int64 `json:"requests"`
	HeldBytes   int64 `json:"held_bytes"` // of the memory that all clients share
}

// New returns a gateway that is ready to Serve.
func New(options Options) *Gateway {
	g := &Gateway{Options: options, limits: defaultLimits(), commands: commandTable(), started: time.Now()}
	g.sizes = map[*reader.Cache]*sizeGuess{}
	for _, cache := range g.Reader.Caches() {
		g.sizes[cache] = &sizeGuess{}
	}
	return g
}

// Stats returns the counters as they are now.
func (g *Gateway) Stats() Stats {
	return Stats{Connections: g.open.Load(), Refused: g.refused.Load(), Requests: g.requests.Load(), HeldBytes: g.memory.Load()}
}

// Serve serves until the context ends. Then it closes the TCP listener, and returns
// once the requests under way have been answered, or have had their time.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, job *health.Job) {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	var clients sync.WaitGroup
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				job.Failing(err) // out of file descriptors, most likely
			}
			_ = pace.Sleep(ctx, acceptAgainAfter)
			continue
		}
		job.Working()
		open := g.open.Add(1)
		if open > g.limits.connections+g.limits.refusals {
			g.refused.Add(1)
			g.open.Add(-1)
			_ = conn.Close()
			continue
		}
		clients.Go(func() {
			defer g.open.Add(-1)
			g.newClient(working, conn.(*net.TCPConn)).serve(ctx, open <= g.limits.connections)
		})
	}
	defer time.AfterFunc(g.limits.drain, abort).Stop()
	clients.Wait()
}
