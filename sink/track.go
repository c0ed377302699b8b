package sink

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Tracker hears of every change to some keys and their side keys, on every master,
// through client tracking. It never reconnects: once it is Broken, changes were missed.
type Tracker struct {
	sink    *Sink
	masters topology
	changed func(key string)
	beacon  string // starts the keys that Sync writes

	broken  context.Context
	fail    context.CancelCauseFunc
	closers []func() error
	wg      sync.WaitGroup

	syncs   atomic.Uint64
	awaited sync.Map // of each beacon that is on its way, the chan struct{} to close
}

// Track starts to call changed, from a goroutine for each master, with keys that begin
// with one of the prefixes, and with some others. Redis says nothing when a key that
// does not exist is deleted, so it covers only what was found in Redis.
func (s *Sink) Track(ctx context.Context, prefixes []string, changed func(key string)) (*Tracker, error) {
	masters, err := s.masters(ctx, 0)
	if err != nil {
		return nil, err
	}
	t := &Tracker{sink: s, masters: masters, changed: changed, beacon: s.bookKey("beacon", rand.Text(), "")}
	t.broken, t.fail = context.WithCancelCause(context.Background())
	for _, anchor := range masters.anchors {
		if err := t.listen(ctx, anchor, t.options(prefixes)); err != nil {
			t.Close()
			return nil, explain(err)
		}
	}
	return t, nil
}

// options lists the prefixes for CLIENT TRACKING, which refuses one that another covers.
func (t *Tracker) options(prefixes []string) (options []any) {
	all := append(slices.Clone(prefixes), t.beacon)
	for _, prefix := range prefixes {
		if t.sink.cluster != nil { // a slot's tag comes before the key
			prefix = ""
		}
		all = append(all, t.sink.sidePrefix()+prefix)
	}
	slices.Sort(all)
	var last string
	for _, prefix := range all {
		if last == "" || !strings.HasPrefix(prefix, last) {
			options, last = append(options, "prefix", prefix), prefix
		}
	}
	return options
}

func (t *Tracker) listen(ctx context.Context, anchor string, options []any) error {
	master, err := t.sink.master(ctx, anchor)
	if err != nil {
		return err
	}
	var connected atomic.Bool
	like := master.Options() // its dialer knows of TLS and Sentinel
	client := redis.NewClient(&redis.Options{
		Network: like.Network, Addr: like.Addr, Username: like.Username, Password: like.Password,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if connected.Swap(true) {
				return nil, errors.New("the connection was lost")
			}
			return like.Dialer(ctx, network, addr)
		},
		OnConnect: func(ctx context.Context, conn *redis.Conn) error {
			id, err := conn.ClientID(ctx).Result()
			if err != nil {
				return err
			}
			return conn.Do(ctx, append([]any{"client", "tracking", "on", "redirect", id, "bcast"}, options...)...).Err()
		},
	})
	subscription := client.Subscribe(ctx)
	t.closers = append(t.closers, subscription.Close, client.Close)
	if err := subscription.Subscribe(ctx, trackingChannel); err != nil {
		return err
	}
	if _, err := subscription.Receive(ctx); err != nil {
		return err
	}
	t.wg.Go(func() {
		for {
			// A flush is announced with no keys, which go-redis reports as an error.
			message, err := subscription.ReceiveMessage(t.broken)
			if err != nil {
				t.fail(explain(err))
				return
			}
			for _, key := range message.PayloadSlice {
				t.hear(key)
			}
		}
	})
	return nil
}

func (t *Tracker) hear(key string) {
	if strings.HasPrefix(key, t.beacon) {
		if heard, ok := t.awaited.LoadAndDelete(key); ok {
			close(heard.(chan struct{}))
		}
		return
	}
	if strings.HasPrefix(key, t.sink.sidePrefix()) {
		key = t.sink.keyOfSide(key)
	}
	t.changed(key)
}

var beaconScript = redis.NewScript(evenIfFull + `redis.call('SET', KEYS[1], '') redis.call('DEL', KEYS[1])`)

// Sync returns nil once every change that was made before the call has been passed on.
// It changes a key on each master, as any writer would, and waits to hear of that. A
// PING would not do: a master that has been replaced still answers it.
func (t *Tracker) Sync(ctx context.Context) error {
	masters, err := t.sink.masters(ctx, 0)
	if err != nil {
		return err
	} else if masters.layout != t.masters.layout {
		return errors.New("redis: the cluster was resharded or failed over")
	}
	calls, heard := make([]call, len(masters.anchors)), make([]chan struct{}, len(masters.anchors))
	for i, anchor := range masters.anchors {
		key := t.beacon + anchor + strconv.FormatUint(t.syncs.Add(1), 36)
		calls[i], heard[i] = call{keys: []string{key}}, make(chan struct{})
		t.awaited.Store(key, heard[i])
		defer t.awaited.Delete(key)
	}
	if _, err := t.sink.runAll(ctx, beaconScript, calls); err != nil {
		return err
	}
	for _, beacon := range heard {
		select {
		case <-beacon:
		case <-t.broken.Done():
			return t.Err()
		case <-ctx.Done():
			return fmt.Errorf("redis: the tracking connection is silent: %w", ctx.Err())
		}
	}
	return nil
}

// Broken is closed once a change may have been missed.
func (t *Tracker) Broken() <-chan struct{} { return t.broken.Done() }

// Err says why the tracker is broken.
func (t *Tracker) Err() error { return context.Cause(t.broken) }

// Close returns after the last call of changed.
func (t *Tracker) Close() {
	t.fail(nil)
	for _, release := range t.closers {
		_ = release()
	}
	t.wg.Wait()
}
