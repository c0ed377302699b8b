package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/resp"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

const longestName = 16

// commandTable is every command that the gateway knows, by name.
func commandTable() map[string]*command {
	table := map[string]*command{}
	for _, cmd := range slices.Concat(
		sessionCommands(),
		serverCommands(),
		rowCommands(),
		filterCommands(),
		collectionCommands(),
		writeCommands(),
		ownerCommands(),
	) {
		table[cmd.name] = &cmd
	}
	return table
}

// command says how one kind of request is answered: by run, by view and answer, by together, or by begin.
//
// args[0] is the command's name, and args last only until the reply is written. A function writes exactly
// one reply to c.out, or writes nothing and returns an error, which becomes the reply.
type command struct {
	name  string // in lower case
	arity int    // the number of args, or minus the least number
	keys  keySpec
	open  bool // allowed before AUTH
	ends  bool // allowed between MULTI and EXEC

	// run is called once all that came before has been answered.
	run func(c *client, args [][]byte) error

	// The keys of consecutive reads are fetched together. view sees each value first, "no such row" too,
	// and converts or refuses it. Values are shared with other clients, and must not be changed.
	view   func(ctx context.Context, cache *reader.Cache, value schema.Value) (schema.Value, error)
	answer func(c *client, args [][]byte, values []schema.Value) error

	// Consecutive lookups in filters are answered in one call, which replies to each.
	together func(c *client, calls []call)

	// Consecutive writes are all begun, in order, before the first is finished, so they can share an
	// fsync. Only finish replies. It is called even if the client has gone.
	begin func(c *client, args [][]byte) (finish func() error)
}

// keySpec says which args are keys.
type keySpec int

const (
	noKeys keySpec = iota
	firstArg
	allArgs
)

func (k keySpec) of(args [][]byte) [][]byte {
	if k == allArgs {
		return args[1:]
	}
	return args[1 : 1+k]
}

// lookup returns the command of that name, in any case, or nil.
func (g *Gateway) lookup(name []byte) *command {
	if len(name) > longestName {
		return nil
	}
	var lower [longestName]byte
	for i, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		lower[i] = c
	}
	return g.commands[string(lower[:len(name)])]
}

// admit returns the command that a request asks for, if the client may run it so.
func (c *client) admit(args [][]byte) (*command, error) {
	switch cmd := c.lookup(args[0]); {
	case !c.trusted && (cmd == nil || !cmd.open):
		return nil, errNoAuth
	case cmd == nil:
		return nil, fmt.Errorf("unknown command %s: this is a cachesync gateway, and COMMAND LIST says what it answers", quoted(args[0]))
	case cmd.arity > 0 && len(args) != cmd.arity, len(args) < -cmd.arity:
		return nil, wrongArity(cmd.name)
	case c.transaction && !cmd.ends:
		return nil, errNoTransactions
	default:
		return cmd, nil
	}
}

func wrongArity(name string) error {
	return fmt.Errorf("wrong number of arguments for '%s' command", name)
}

// word is an argument that names a subcommand or an option, in lower case.
func word(arg []byte) string { return strings.ToLower(string(arg[:min(len(arg), 2*longestName)])) }

// quoted is the beginning of what a client sent, fit for an error.
func quoted[Text string | []byte](text Text) string {
	return fmt.Sprintf("%q", text[:min(len(text), 128)])
}

// refusal is an error with a code of its own, by which clients tell errors apart.
type refusal struct{ code, message string }

func (r *refusal) Error() string { return r.message }

func refuse(code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// fail replies with the error, if there is one.
func (c *client) fail(err error) {
	if err == nil {
		return
	}
	code, message := "ERR", err.Error()
	switch own, ok := errors.AsType[*refusal](err); {
	case ok:
		code = own.code
	case errors.Is(err, source.ErrBusy):
		code = "BUSY"
	case errors.Is(err, resp.ErrNoRoom):
		code, message = "OOM", "the gateway has no room for this request or its reply; ask for less at once, or try again"
	}
	c.out.Error(code, message)
}
