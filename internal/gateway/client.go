package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"

	"github.com/cachesync/cachesync/internal/direct"
	"github.com/cachesync/cachesync/internal/resp"
	"github.com/cachesync/cachesync/schema"
)

var (
	errTooManyClients = refuse("ERR", "max number of clients reached")
	errTooLate        = refuse("ERR", "closing: the request, or AUTH, did not arrive in time")
	errQuit           = errors.New("the client asked to leave")
	errStopping       = errors.New("the gateway is stopping")
)

// client is one connection. One goroutine does all its work, so replies keep their order.
type client struct {
	*Gateway
	ctx     context.Context // of its requests: it outlasts the order to stop
	socket  *socket
	tls     *tls.Conn // nil without TLS
	account account
	in      *resp.Reader
	out     *resp.Writer
	pending []call
	writes  *writeGroup     // those of the pending calls
	one     [1]schema.Value // spares a local hit an allocation

	id          int64
	name        string
	connected   time.Time
	due         time.Time // when the next request must be whole; zero for never
	lastCall    bool      // what had arrived when the gateway began to stop has been taken in
	trusted     bool
	transaction bool // between MULTI and EXEC
	quit        bool
}

func (g *Gateway) newClient(ctx context.Context, tcp *net.TCPConn) *client {
	c := &client{Gateway: g, ctx: ctx, id: g.accepted.Add(1), connected: time.Now()}
	c.account = account{limits: &g.limits, budget: &g.memory, most: g.limits.allowance}
	c.socket = &socket{Conn: direct.Wrap(tcp), memory: &c.account}
	_ = tcp.SetWriteDeadline(c.connected) // socket.Write renews it
	var conn net.Conn = c.socket
	if g.Config.Gateway.TLS != nil {
		c.tls = tls.Server(c.socket, g.Config.Gateway.TLS)
		conn = c.tls
	}
	c.in, c.out = resp.NewReader(conn, &c.account, g.limits.beforeAuth), resp.NewWriter(conn)
	if g.Config.Gateway.Password == "" {
		c.trust()
	}
	return c
}

func (c *client) trust() {
	c.trusted, c.in.Limits, c.account.most = true, c.limits.request, c.limits.perClient
}

// serve answers the client until it leaves, does wrong, or has nothing under way after stop has ended.
func (c *client) serve(stop context.Context, welcome bool) {
	defer c.socket.Close()
	defer context.AfterFunc(c.ctx, func() { _ = c.socket.Close() })()
	defer context.AfterFunc(stop, func() { _ = c.socket.SetReadDeadline(time.Now()) })()

	err := c.handshake(stop)
	switch {
	case err == nil && welcome:
		err = c.converse(stop)
	case err == nil:
		err = errTooManyClients
	}
	explained := c.explain(err)
	c.in.Close()
	c.account.Give(c.account.held)
	c.account.most = 0 // so that the last write cannot read ahead
	if c.out.Flush() == nil && (explained || errors.Is(err, errQuit) || errors.Is(err, errStopping)) {
		if c.tls != nil {
			_ = c.tls.CloseWrite()
		}
		c.socket.linger()
	}
}

func (c *client) handshake(stop context.Context) error {
	if c.tls == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(stop, c.limits.patience)
	defer cancel()
	return c.tls.HandshakeContext(ctx)
}

// explain tells the client why its connection ends, if it has done wrong.
func (c *client) explain(err error) (explained bool) {
	_, malformed := errors.AsType[*resp.ProtocolError](err)
	_, refused := errors.AsType[*refusal](err)
	switch {
	case errors.Is(err, resp.ErrHTTP), errors.Is(err, errSlowReader):
		c.refused.Add(1)
		return false
	case malformed && !c.trusted:
		err = refuse("NOAUTH", "Authentication required. %v", err)
	case !malformed && !refused && !errors.Is(err, resp.ErrNoRoom):
		return false
	}
	c.refused.Add(1)
	c.fail(err)
	return true
}

// converse answers all that has arrived, in one write if it fits, before it waits for more.
func (c *client) converse(stop context.Context) error {
	for {
		err := c.answerArrived()
		c.settle()
		if err != nil {
			return err
		}
		if err := c.out.Flush(); err != nil {
			return err
		}
		if err := c.awaitInput(stop); err != nil {
			return err
		}
	}
}

func (c *client) answerArrived() error {
	var requests int64
	defer func() { c.requests.Add(requests) }()
	for ; c.out.Err() == nil; requests++ {
		if c.quit {
			return errQuit
		}
		args, err := c.in.Next()
		if args == nil {
			return err
		}
		c.due = time.Time{}
		c.dispatch(args)
	}
	return c.out.Err()
}

// awaitInput may wait for ever only between the requests of a client that has authenticated.
// Others move the socket's deadline too, so its passing is only a reason to look again.
func (c *client) awaitInput(stop context.Context) error {
	switch {
	case !c.trusted:
		c.due = c.connected.Add(c.limits.patience)
	case !c.in.Partial():
		c.due = time.Time{}
	case c.due.IsZero():
		c.due = time.Now().Add(c.limits.patience)
	}
	for renew := !c.due.IsZero(); ; renew = true {
		if renew {
			_ = c.socket.SetReadDeadline(c.due)
		}
		if stop.Err() != nil && !c.in.Partial() {
			return c.takeLastInput()
		}
		if err := c.in.Fill(); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if !c.due.IsZero() && !time.Now().Before(c.due) {
			return errTooLate
		}
	}
}

// takeLastInput does not wait, so that a client that keeps asking cannot keep the gateway from stopping.
func (c *client) takeLastInput() error {
	if !c.lastCall {
		c.lastCall = true
		c.socket.readAhead()
	}
	_ = c.socket.SetReadDeadline(time.Now())
	if c.in.Fill() != nil {
		return errStopping
	}
	return nil
}
