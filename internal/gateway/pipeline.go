package gateway

import (
	"slices"

	"github.com/cachesync/cachesync/internal/resp"
)

const (
	mostPending = 1000
	callSize    = 128  // roughly, what a pending call takes beside its arguments
	headroom    = 1024 // kept for its values, or pending calls could take all that a client may hold
)

// call is a request that waits for its neighbours in a pipeline. Those pending together are all reads or
// all writes, so a client reads what it wrote before, and nothing that it writes after.
type call struct {
	cmd    *command
	args   [][]byte
	finish func() error // of a write
}

// goesWith reports whether two commands may be pending together.
func (cmd *command) goesWith(other *command) bool {
	return (cmd.begin == nil) == (other.begin == nil) && (cmd.together == nil) == (other.together == nil)
}

func footprint(args [][]byte) int { return callSize + len(args)*resp.ArgSize }

func (c *client) dispatch(args [][]byte) {
	cmd, err := c.admit(args)
	switch {
	case err != nil:
		c.settle()
	case cmd.run != nil:
		c.settle()
		err = cmd.run(c, args)
	case len(c.pending) > 0 || !c.answerLocally(cmd, args):
		err = c.enqueue(cmd, args)
	}
	c.fail(err)
}

// enqueue leaves nothing pending if it fails.
func (c *client) enqueue(cmd *command, args [][]byte) error {
	isWrite := cmd.begin != nil
	if len(c.pending) == mostPending || len(c.pending) > 0 && !c.pending[0].cmd.goesWith(cmd) {
		c.settle()
	}
	if !c.account.Take(footprint(args) + headroom) {
		if c.settle(); !c.account.Take(footprint(args) + headroom) {
			return resp.ErrNoRoom
		}
	}
	call := call{cmd: cmd, args: slices.Clone(args)}
	if isWrite {
		call.finish = cmd.begin(c, call.args)
	}
	c.pending = append(c.pending, call)
	return nil
}

// settle answers the pending calls.
func (c *client) settle() {
	if len(c.pending) == 0 {
		return
	}
	calls := c.pending
	c.pending = nil
	c.account.Give(len(calls) * headroom)
	if together := calls[0].cmd.together; together != nil {
		together(c, calls)
	} else if calls[0].finish == nil {
		c.answerReads(calls)
	}
	for _, call := range calls {
		if call.finish != nil {
			c.fail(call.finish())
		}
		c.account.Give(footprint(call.args))
	}
}
