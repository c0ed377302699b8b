package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/write"
)

// writeCommands change what a key holds.
func writeCommands() []command {
	del := func(c *client, args [][]byte) func() error { return c.beginDel("", args) }
	change := func(c *client, args [][]byte) func() error { return c.beginChange("", args) }
	return []command{
		{name: "del", arity: -2, keys: allArgs, begin: del},
		{name: "unlink", arity: -2, keys: allArgs, begin: del},
		{name: "set", arity: -3, keys: firstArg, begin: change},
		{name: "hset", arity: -4, keys: firstArg, begin: change},
		{name: "hincrby", arity: 4, keys: firstArg, begin: change},
		{name: "cs.once", arity: -4, begin: (*client).beginOnce},
		{name: "cs.flush", arity: 1, run: func(c *client, _ [][]byte) error { return c.flush(c.Writes.Flush) }},
	}
}

// writeGroup is a pipeline's consecutive writes. They are made together when the first answer is needed.
type writeGroup struct {
	forwarded bool // another process sent them to the owner, so they must go no further
	requests  []write.Request
	results   []write.Result
}

// queue returns what gives a request's result.
func (c *client) queue(request write.Request, forwarded bool) func() write.Result {
	if c.writes == nil || c.writes.forwarded != forwarded {
		c.writes = &writeGroup{forwarded: forwarded}
	}
	group, i := c.writes, len(c.writes.requests)
	group.requests = append(group.requests, request)
	return func() write.Result {
		if group.results == nil {
			send := c.Writes.Write
			if forwarded {
				send = c.Writes.Local().Write
			}
			group.results, c.writes = send(c.ctx, group.requests), nil
		}
		return group.results[i]
	}
}

func failing(err error) (finish func() error) { return func() error { return err } }

func texts(args [][]byte) []string {
	all := make([]string, len(args))
	for i, arg := range args {
		all[i] = string(arg)
	}
	return all
}

func (c *client) beginOnce(args [][]byte) (finish func() error) {
	id, inner := string(args[1]), args[2:]
	cmd, err := c.admit(inner)
	switch {
	case err != nil:
		return failing(err)
	case id == "":
		return failing(errors.New("the id of CS.ONCE is empty"))
	case cmd.name == "del" || cmd.name == "unlink":
		return c.beginDel(id, inner)
	case cmd.name == "set" || cmd.name == "hset" || cmd.name == "hincrby":
		return c.beginChange(id, inner)
	}
	return failing(errors.New("CS.ONCE takes SET, HSET, HINCRBY or DEL"))
}

func (c *client) beginChange(id string, args [][]byte) (finish func() error) {
	command, key := write.Command(strings.ToUpper(string(args[0]))), string(args[1])
	cache, err := c.cacheOf(key)
	switch {
	case err != nil:
		return failing(err)
	case command == write.HSet && len(args)%2 != 0:
		return failing(wrongArity("hset"))
	case command == write.Set && len(args) > 3 && cache.Config.Write != "":
		return failing(errors.New("SET takes no options here: it writes a row, and the cache's ttl applies"))
	}
	result := c.queue(write.Request{Cache: cache.Config, Key: key, Command: command, Args: texts(args[2:]), ID: id}, false)
	return func() error { return c.replyTo(result(), command == write.Set) }
}

func (c *client) replyTo(result write.Result, ok bool) error {
	switch {
	case errors.Is(result.Err, write.ErrFull):
		return refuse("OOM", "%v", result.Err)
	case result.Err != nil:
		return result.Err
	case ok:
		c.out.Status("OK")
	default:
		c.out.Int(result.N)
	}
	return nil
}

// beginDel does nothing if it refuses a key. A key that is evicted counts, as it does not look whether it was cached.
func (c *client) beginDel(id string, args [][]byte) (finish func() error) {
	evicted := map[*reader.Cache][]string{}
	var requests []write.Request
	for _, key := range texts(args[1:]) {
		switch cache, err := c.cacheOf(key); {
		case err != nil:
			return failing(err)
		case cache.Config.Write == "":
			evicted[cache] = append(evicted[cache], key)
		case !cache.Config.Deletes:
			return failing(write.NoDeletes(cache.Config))
		default:
			requests = append(requests, write.Request{Cache: cache.Config, Key: key, Command: write.Del, ID: id})
		}
	}
	results := make([]func() write.Result, len(requests))
	for i, request := range requests {
		results[i] = c.queue(request, false)
	}
	return func() error {
		total, failed := write.Result{N: int64(len(args) - 1 - len(requests)), Err: c.evict(evicted)}, 0
		for _, result := range results {
			if one := result(); one.Err == nil {
				total.N += one.N
			} else {
				total.Err, failed = one.Err, failed+1
			}
		}
		if total.Err != nil && failed < len(results) {
			return fmt.Errorf("only some of the keys were deleted: %w", total.Err)
		}
		return c.replyTo(total, false)
	}
}

func (c *client) evict(keys map[*reader.Cache][]string) error {
	for cache := range keys {
		for some := range slices.Chunk(keys[cache], windowKeys) {
			if err := cache.Evict(c.ctx, some...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *client) flush(flush func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, write.FlushWithin)
	defer cancel()
	return c.replyTo(write.Result{Err: flush(ctx)}, true)
}
