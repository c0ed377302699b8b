// Command demo runs a small shop on a private MySQL, Kafka-protocol broker and Redis, with the real daemon between
// them. On a terminal it then stays up to be played with; otherwise it checks itself and exits.
package main

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

var (
	//go:embed shop.sql
	shopSchema string
	//go:embed caches.yaml
	shopCaches string
)

func main() {
	err := testserver.Run(func(t testserver.T) {
		d := open(t, os.Stdout)
		d.tour()
		if term.IsTerminal(int(os.Stdout.Fd())) {
			interrupted := make(chan os.Signal, 1)
			signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			d.invite()
			<-interrupted
		}
	})
	testserver.ReleaseShared()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// demo is the running shop.
type demo struct {
	*harness.Env
	t   testserver.T
	out io.Writer
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func open(t testserver.T, out io.Writer) *demo {
	d := &demo{t: t, out: out}
	d.say("Building cachesync, and starting its servers...")
	d.Env = harness.New(t, harness.Setup{
		DB:     testserver.StartMySQL(t).CreateDatabase(t, "shop"),
		Schema: shopSchema, Caches: shopCaches, Kafka: true, PrivateKafka: true, Gateway: true,
	})
	d.Name = "cachesync"
	d.Configure("name: null")
	d.Start()
	d.Wait()
	d.say("\n  MySQL %s  →  cachesync  →  Kafka %s  →  cachesync  →  Redis %s", d.DB.Server.Addr, d.Kafka.Addr, d.RedisServer.Addr)
	d.say("  Console: http://%s/", d.Listen)
	return d
}

// invite prints commands to paste into another terminal.
func (d *demo) invite() {
	cachesync := d.Command().Path + " --config " + d.ConfigFile()
	d.say("\nThe shop stays up until you press Ctrl-C. Its console is at http://%s/\nIn another terminal, try:\n", d.Listen)
	d.say("  alias sql='%s --no-defaults -h 127.0.0.1 -P %s -u root shop'", client("mysql"), testserver.Port(d.DB.Server.Addr))
	d.say("  alias redis='%s -p %s'", client("redis-cli"), testserver.Port(d.RedisServer.Addr))
	d.say("  alias gateway='%s -p %s'", client("redis-cli"), testserver.Port(d.Gateway))
	d.say("  alias cachesync='%s'\n", cachesync)
	d.say(`  sql -e "UPDATE products SET stock = stock - 1 WHERE id = 1"`)
	d.say("  redis GET product:1")
	d.say("  gateway HINCRBY deal:1 stock 5")
	d.say("  cachesync status")
	d.say("  kcat -C -b %s -t %s.changes -e -q | grep .", d.Kafka.Addr, d.Name)
}

// client is the path of a program, which may be one that only this process has on its PATH.
func client(name string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	return name
}
