package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

const longestClientName = 256

var (
	errNoAuth         = refuse("NOAUTH", "Authentication required.")
	errWrongPassword  = refuse("WRONGPASS", "invalid username-password pair: give gateway.password, with no user or as the user default")
	errSyntax         = errors.New("syntax error")
	errNoTransactions = errors.New("the gateway has no transactions; send a plain pipeline, such as redis-py's pipeline(transaction=False)")
)

// sessionCommands change or describe the connection itself.
func sessionCommands() []command {
	return []command{
		{name: "hello", arity: -1, open: true, run: (*client).hello},
		{name: "auth", arity: -2, open: true, run: (*client).auth},
		{name: "quit", arity: -1, open: true, ends: true, run: (*client).leave},
		{name: "ping", arity: -1, run: (*client).ping},
		{name: "echo", arity: 2, run: (*client).ping},
		{name: "select", arity: 2, run: (*client).selectDB},
		{name: "client", arity: -2, run: (*client).describeSelf},
		// Were MULTI itself refused, the commands that are pipelined after it would run, one by one.
		{name: "multi", arity: 1, run: (*client).multi},
		{name: "exec", arity: 1, ends: true, run: (*client).endMulti},
		{name: "discard", arity: 1, ends: true, run: (*client).endMulti},
	}
}

func (c *client) ok() error {
	c.out.Status("OK")
	return nil
}

func (c *client) hello(args [][]byte) error {
	resp3, options := c.out.RESP3, args[1:]
	if len(options) > 0 {
		version := word(options[0])
		if version != "2" && version != "3" {
			return refuse("NOPROTO", "unsupported protocol version")
		}
		resp3, options = version == "3", options[1:]
	}
	name := []byte(c.name)
	for len(options) > 0 {
		switch option := word(options[0]); {
		case option == "auth" && len(options) >= 3:
			if err := c.logIn(string(options[1]), options[2]); err != nil {
				return err
			}
			options = options[3:]
		case option == "setname" && len(options) >= 2:
			name, options = options[1], options[2:]
		default:
			return errSyntax
		}
	}
	if !c.trusted {
		return errNoAuth
	}
	if err := c.setName(name); err != nil {
		return err
	}
	c.out.RESP3 = resp3
	c.greet()
	return nil
}

func (c *client) greet() {
	protocol := int64(2)
	if c.out.RESP3 {
		protocol = 3
	}
	c.out.Map(7)
	c.texts("server", "cachesync", "version", redisVersion, "proto")
	c.out.Int(protocol)
	c.texts("id")
	c.out.Int(c.id)
	c.texts("mode", "standalone", "role", "master", "modules")
	c.out.Array(0)
}

func (c *client) texts(texts ...string) {
	for _, text := range texts {
		c.out.Text(text)
	}
}

func (c *client) auth(args [][]byte) error {
	user := "default"
	switch {
	case len(args) > 3:
		return errSyntax
	case len(args) == 3:
		user = string(args[1])
	}
	if err := c.logIn(user, args[len(args)-1]); err != nil {
		return err
	}
	return c.ok()
}

// logIn compares digests, so that its time tells nothing of the password, not even its length.
// A gateway that has no password takes any.
func (c *client) logIn(user string, password []byte) error {
	if secret := c.Config.Gateway.Password; secret != "" {
		given, wanted := sha256.Sum256(password), sha256.Sum256([]byte(secret))
		if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 || user != "default" {
			return errWrongPassword
		}
	}
	c.trust()
	return nil
}

func (c *client) leave([][]byte) error {
	c.quit = true
	return c.ok()
}

func (c *client) ping(args [][]byte) error {
	switch len(args) {
	case 1:
		c.out.Status("PONG")
	case 2:
		c.out.Bulk(args[1])
	default:
		return wrongArity("ping")
	}
	return nil
}

// selectDB also takes the number in redis.url, so that an application need change only its host.
func (c *client) selectDB(args [][]byte) error {
	if db := word(args[1]); db != "0" && db != strconv.Itoa(c.Config.Redis.DB) {
		return errors.New("DB index is out of range: the gateway has only database 0")
	}
	return c.ok()
}

func (c *client) describeSelf(args [][]byte) error {
	switch sub := word(args[1]); {
	case sub == "id" && len(args) == 2:
		c.out.Int(c.id)
	case sub == "getname" && len(args) == 2 && c.name == "":
		c.out.Null()
	case sub == "getname" && len(args) == 2:
		c.out.Text(c.name)
	case sub == "info" && len(args) == 2:
		c.out.Text(fmt.Sprintf("id=%d addr=%s laddr=%s name=%s db=0\n", c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), c.name))
	case sub == "setname" && len(args) == 3:
		if err := c.setName(args[2]); err != nil {
			return err
		}
		return c.ok()
	case sub == "setinfo" && len(args) == 4, (sub == "no-evict" || sub == "no-touch") && len(args) == 3:
		return c.ok()
	default:
		return unknownSubcommand(args)
	}
	return nil
}

func unknownSubcommand(args [][]byte) error {
	return fmt.Errorf("unknown subcommand or wrong number of arguments for %s of '%s'", quoted(args[1]), word(args[0]))
}

func (c *client) setName(name []byte) error {
	if len(name) > longestClientName || slices.ContainsFunc(name, func(c byte) bool { return c <= ' ' || c > '~' }) {
		return fmt.Errorf("a client's name is at most %d characters, with no spaces, newlines or special characters", longestClientName)
	}
	c.name = string(name)
	return nil
}

func (c *client) multi([][]byte) error {
	c.transaction = true
	return c.ok()
}

func (c *client) endMulti(args [][]byte) error {
	began := c.transaction
	c.transaction = false
	switch {
	case !began:
		return errors.New("there was no MULTI")
	case word(args[0]) == "exec":
		return refuse("EXECABORT", "nothing was run: %v", errNoTransactions)
	}
	return c.ok()
}
