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

var errVacant = errors.New("no process owns the write buffer: start `cachesync run` with the gateway role and gateway.listen")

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
	o.mu.Lock()
	owner, absent := o.current, o.absent
	lapsed := time.Since(o.since) >= Vacancy
	ask := lapsed && (absent != nil || o.doubted || owner == nil)
	o.mu.Unlock()
	if ask {
		_, _, _ = o.asking.Do("", func() (any, error) { o.ask(ctx); return nil, nil })
		o.mu.Lock()
		owner, absent = o.current, o.absent
		o.mu.Unlock()
	}
	return owner, absent
}

func (o *owners) ask(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), findWithin)
	defer cancel()
	asked, address := time.Now(), ""
	err := o.source.DB().QueryRowContext(ctx, "SELECT address FROM "+source.Owners.SQL()+" WHERE name = ?", o.config.Name).Scan(&address)
	if err == nil || errors.Is(err, sql.ErrNoRows) || source.IsMissing(err) {
		o.learn(address, asked)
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

func (o *owners) learn(address string, at time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current, o.doubted, o.absent, o.since = nil, false, absence{error: errVacant}, at
	if address != "" {
		o.current, o.absent = o.remote(address), nil
	}
}

func (o *owners) remote(address string) *remote {
	if o.remotes[address] == nil {
		o.remotes[address] = newRemote(address, o.config.Gateway)
	}
	return o.remotes[address]
}

// judge has MySQL asked again after a call that did not reach an owner.
func (o *owners) judge(ctx context.Context, called *remote, err error) {
	gone, absent := errors.AsType[absence](err)
	if !absent && !errors.Is(err, ErrNotOwner) || ctx.Err() != nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current == called {
		o.doubted = true
		if absent && o.absent == nil {
			o.absent, o.since = absence{error: gone.error}, time.Now()
		}
	}
}

func (o *owners) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, r := range o.remotes {
		_ = r.client.Close()
	}
}
