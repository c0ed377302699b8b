package testserver

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"time"
)

// Direction is one way through a Proxy, or both.
type Direction int

// The directions.
const (
	ToServer Direction = 1 << iota
	ToClient
	BothWays = ToServer | ToClient
)

// Proxy forwards TCP connections, and misbehaves on request. It is safe for concurrent use.
type Proxy struct {
	Addr string

	running sync.WaitGroup
	mu      sync.Mutex
	changed *sync.Cond // signals a change to silent, to a link's held or cut, or to links
	target  string     // empty: refuse
	silent  bool
	delay   time.Duration
	trap    []byte // see HoldAt
	links   map[*link]struct{}
}

// link is one client's connection. Its fields are guarded by the Proxy's mu.
type link struct {
	client, server net.Conn
	held           Direction
	cut            bool
	pending        int // bytes read and not yet written
}

// StartProxy starts a proxy to the host:port target.
func StartProxy(t T, target string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: FreeAddr(t), target: target, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	listener, err := net.Listen("tcp", p.Addr)
	Must(t, err)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Retarget("")
		p.Cut()
		p.running.Wait()
	})
	return p
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) eachLink(change func(*link)) {
	p.update(func() {
		for l := range p.links {
			change(l)
		}
	})
}

// Retarget sends new connections to another address, or closes them at once if it is empty.
// Open ones stay where they are, as after a DNS change, until Cut.
func (p *Proxy) Retarget(target string) { p.update(func() { p.target = target }) }

// Cut closes the open connections and drops what they had pending. New ones are served.
func (p *Proxy) Cut() {
	p.eachLink(func(l *link) {
		l.cut = true
		_, _ = l.client.Close(), l.server.Close()
	})
}

// Delay makes every byte arrive this much later, each way.
func (p *Proxy) Delay(d time.Duration) { p.update(func() { p.delay = d }) }

// Silence holds back the bytes of all connections, new ones too, until Release.
func (p *Proxy) Silence() { p.update(func() { p.silent = true }) }

// Hold holds back the bytes of the connections that are open now, until Release. New ones are served.
func (p *Proxy) Hold(direction Direction) { p.eachLink(func(l *link) { l.held |= direction }) }

// HoldAt waits for the next request that contains text, once cause has run, and holds it and the rest of its
// connection back until Release.
func (p *Proxy) HoldAt(t T, text string, cause func()) {
	t.Helper()
	p.update(func() { p.trap = []byte(text) })
	cause()
	Eventually(t, "a request with "+text, func() (err error) {
		p.update(func() {
			if p.trap != nil {
				err = errors.New("none came")
			}
		})
		return err
	})
}

// Release delivers what Hold and Silence kept, even if its sender has gone since.
func (p *Proxy) Release() {
	p.eachLink(func(l *link) { l.held = 0 })
	p.update(func() { p.silent = false })
}

// Pass delivers what was held in one direction, and goes on holding the other.
func (p *Proxy) Pass(direction Direction) { p.eachLink(func(l *link) { l.held &^= direction }) }

// Pending counts the bytes that were received and are not yet delivered.
func (p *Proxy) Pending() (size int) {
	p.eachLink(func(l *link) { size += l.pending })
	return size
}

// Connections counts the connections that either side still has open.
func (p *Proxy) Connections() (count int) {
	p.eachLink(func(*link) { count++ })
	return count
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	l := p.connect(client)
	if l == nil {
		return
	}
	defer l.server.Close()
	var pumps sync.WaitGroup
	for direction, ends := range map[Direction][2]net.Conn{ToServer: {client, l.server}, ToClient: {l.server, client}} {
		queue := make(chan chunk, 4096)
		pumps.Go(func() { p.receive(l, direction, ends[0], queue) })
		pumps.Go(func() { p.deliver(l, direction, queue, ends[1].(*net.TCPConn)) })
	}
	pumps.Wait()
	p.update(func() { delete(p.links, l) })
}

// connect dials under the lock, so that no connection to an old target appears after Retarget and Cut.
func (p *Proxy) connect(client net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.DialTimeout("tcp", p.target, attemptTimeout)
	if err != nil {
		return nil
	}
	l := &link{client: client, server: server}
	p.links[l] = struct{}{}
	return l
}

type chunk struct {
	data []byte
	due  time.Time
}

func (p *Proxy) receive(l *link, direction Direction, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		next := chunk{data: append([]byte(nil), buffer[:n]...)}
		p.update(func() {
			l.pending, next.due = l.pending+n, time.Now().Add(p.delay)
			if direction == ToServer && p.trap != nil && bytes.Contains(next.data, p.trap) {
				l.held, p.trap = l.held|ToServer, nil
			}
		})
		queue <- next
	}
}

// deliver goes on after a failed write: a server must be able to answer late requests from a client that is gone.
func (p *Proxy) deliver(l *link, direction Direction, queue <-chan chunk, to *net.TCPConn) {
	for next := range queue {
		if p.await(l, direction) {
			time.Sleep(time.Until(next.due))
			_, _ = to.Write(next.data)
		}
		p.update(func() { l.pending -= len(next.data) })
	}
	p.await(l, direction)
	_ = to.CloseWrite()
}

// await blocks while the link is held, and reports whether it is still open.
func (p *Proxy) await(l *link, direction Direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !l.cut && (p.silent || l.held&direction != 0) {
		p.changed.Wait()
	}
	return !l.cut
}
