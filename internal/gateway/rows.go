package gateway

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/schema"
)

const (
	defaultWait = 30 * time.Second
	longestWait = 10 * time.Minute // a wait does not notice that its client has gone
)

// rowCommands read rows, whichever format their cache stores.
func rowCommands() []command {
	return []command{
		{name: "get", arity: 2, keys: firstArg, view: asJSON, answer: (*client).get},
		{name: "mget", arity: -2, keys: allArgs, view: asJSON, answer: (*client).mget},
		{name: "exists", arity: -2, keys: allArgs, view: asPresence, answer: (*client).exists},
		{name: "hget", arity: 3, keys: firstArg, view: asColumns, answer: (*client).hget},
		{name: "hmget", arity: -3, keys: firstArg, view: asColumns, answer: (*client).hmget},
		{name: "hgetall", arity: 2, keys: firstArg, view: asColumns, answer: (*client).hgetall},
		{name: "cs.wait", arity: -1, run: (*client).wait},
	}
}

func asJSON(ctx context.Context, cache *reader.Cache, value schema.Value) (view schema.Value, err error) {
	if cache.Config.Format.IsCollection() {
		return view, wrongType(cache)
	}
	if value.Exists() {
		view.JSON, err = cache.JSON(ctx, value)
	}
	return view, err
}

func asColumns(ctx context.Context, cache *reader.Cache, value schema.Value) (view schema.Value, err error) {
	if cache.Config.Query != "" {
		return view, wrongType(cache)
	}
	if value.Exists() {
		view.Items, err = cache.Columns(ctx, value)
	}
	return view, err
}

// asPresence lets go of the bytes.
func asPresence(_ context.Context, _ *reader.Cache, value schema.Value) (view schema.Value, _ error) {
	if value.Exists() {
		view.JSON = []byte{}
	}
	return view, nil
}

func (c *client) get(_ [][]byte, values []schema.Value) error {
	for _, value := range values {
		if value.Exists() {
			c.out.Bulk(value.JSON)
		} else {
			c.out.Null()
		}
	}
	return nil
}

func (c *client) mget(args [][]byte, values []schema.Value) error {
	c.out.Array(len(values))
	return c.get(args, values)
}

func (c *client) exists(_ [][]byte, values []schema.Value) error {
	var found int64
	for _, value := range values {
		if value.Exists() {
			found++
		}
	}
	c.out.Int(found)
	return nil
}

func (c *client) hget(args [][]byte, values []schema.Value) error {
	for _, name := range args[2:] {
		c.column(values[0].Items, name)
	}
	return nil
}

func (c *client) column(pairs [][]byte, name []byte) {
	for i := 0; i < len(pairs); i += 2 {
		if bytes.Equal(pairs[i], name) {
			c.out.Bulk(pairs[i+1])
			return
		}
	}
	c.out.Null()
}

func (c *client) hmget(args [][]byte, values []schema.Value) error {
	c.out.Array(len(args) - 2)
	return c.hget(args, values)
}

func (c *client) hgetall(_ [][]byte, values []schema.Value) error {
	c.out.Map(len(values[0].Items) / 2)
	c.bulks(values[0].Items)
	return nil
}

// wait is CS.WAIT [milliseconds].
func (c *client) wait(args [][]byte) error {
	timeout := defaultWait
	if len(args) > 1 {
		milliseconds, err := strconv.ParseInt(word(args[1]), 10, 64)
		if err != nil || len(args) > 2 || milliseconds < 1 || milliseconds > longestWait.Milliseconds() {
			return errors.New("CS.WAIT takes only a timeout in milliseconds, from 1 to " + strconv.FormatInt(longestWait.Milliseconds(), 10))
		}
		timeout = time.Duration(milliseconds) * time.Millisecond
	}
	if err := c.out.Flush(); err != nil { // earlier replies need not wait
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	switch err := c.Reader.Wait(ctx); {
	case errors.Is(err, context.DeadlineExceeded):
		return refuse("TIMEOUT", "%v", err)
	case err != nil:
		return err
	}
	return c.ok()
}
