package write

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/source"
)

// Vacancy is how long a process trusts that no owner is there. A new owner waits as long
// before its first write, so that nobody reads past it.
const Vacancy = 100 * time.Millisecond

const findWithin = 2 * time.Second

// absence says that no owner answered.
type absence struct {
	error
	inDoubt bool // it may have had the request
}

func (a absence) Unwrap() error { return a.error }

var (
	errVacant   = errors.New("no process owns the write buffer: start `cachesync run` with the gateway role and gateway.listen")
	errDraining = errors.New("a process without a gateway owns the write buffer until it has flushed it")
)

// Address returns where other processes reach a gateway, or "" if it is off.
func Address(gateway config.Gateway) string {
	host, port, err := net.SplitHostPort(gateway.Listen)
	if gateway.Advertise != "" || err != nil {
		return gateway.Advertise
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	return net.JoinHostPort(host, port)
}

// owners finds the owner, whose address MySQL keeps.
type owners struct {
	config *config.Config
	source *source.Source
	asking singleflight.Group

	mu      sync.Mutex
	remotes map[string]*remote
	current *remote   // the last that was known of
	doubted bool      // it has failed since
	absent  error     // why there is none to call,
	since   time.Time // which was so at this time
}

func (o *owners) find(ctx context.Context) (*remote, error) {
	for began := time.Now(); ; o.ask(ctx) {
		o.mu.Lock()
		owner, absent := o.current, o.absent
		trusted := began.Sub(o.since) < Vacancy || absent == nil && owner != nil && !o.doubted
		o.mu.Unlock()
		if trusted {
			return owner, absent
		}
	}
}

// ask shares one query among its callers.
func (o *owners) ask(ctx context.Context) {
	_, _, _ = o.asking.Do("", func() (any, error) { o.query(ctx); return nil, nil })
}

func (o *owners) query(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), findWithin)
	defer cancel()
	asked, store, address := time.Now(), "", ""
	err := o.source.DB().QueryRowContext(ctx, "SELECT buffer, address FROM "+source.Owners.SQL()+" WHERE name = ?", o.config.Name).Scan(&store, &address)
	if err == nil || errors.Is(err, sql.ErrNoRows) || source.IsMissing(err) {
		o.learn(store != "", address, asked)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if address = Address(o.config.Gateway); o.current == nil && address != "" { // right where there is one gateway
		o.current = o.remote(address)
	}
	o.absent, o.since = nil, time.Now()
	if o.current == nil {
		o.absent = absence{error: fmt.Errorf("ask MySQL which process owns the write buffer: %w", err)}
	}
}

func (o *owners) learn(owned bool, address string, at time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current, o.doubted, o.absent, o.since = nil, false, absence{error: errVacant}, at
	if address != "" {
		o.current, o.absent = o.remote(address), nil
	} else if owned {
		o.absent = absence{error: errDraining}
	}
}

func (o *owners) remote(address string) *remote {
	if o.remotes[address] == nil {
		o.remotes[address] = newRemote(address, o.config.Gateway)
	}
	return o.remotes[address]
}

// moved takes note of a call's failure, and reports whether the owner is now known to be elsewhere.
func (o *owners) moved(ctx context.Context, called *remote, err error) bool {
	gone, absent := errors.AsType[absence](err)
	if absent {
		o.ask(ctx) // one that has handed over and stopped looks just like one that has died
	} else if !errors.Is(err, ErrNotOwner) {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != called {
		return true
	}
	if o.doubted = true; absent {
		o.absent, o.since = absence{error: gone.error}, time.Now()
	}
	return false
}

func (o *owners) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.remotes {
		_ = r.client.Close()
	}
}
