package testserver

import (
	"fmt"
	"strings"
	"sync"
)

// HoldCommit runs a statement whose commit reaches the binlog and then waits for a semi-synchronous replica that
// does not exist. Until release is called, binlog readers have the change and no other connection can see it.
// All later commits wait too, so the server must be private.
func (d *Database) HoldCommit(t T, statement string) (release func()) {
	t.Helper()
	root, source := d.Server.Root, "master"
	if !d.Server.MariaDB {
		source = "source"
		if root.Text(t, "SELECT COUNT(*) FROM information_schema.plugins WHERE plugin_name = 'rpl_semi_sync_source'") == "0" {
			root.Run(t, "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
		}
	}
	set := func(setting string) { root.Run(t, "SET GLOBAL rpl_semi_sync_"+source+"_"+setting) }
	set("wait_point = AFTER_SYNC")
	set("timeout = 3600000")
	set("enabled = ON")

	committed := make(chan error, 1)
	go func() {
		_, err := d.Exec(statement)
		committed <- err
	}()
	Eventually(t, "the commit to be held", func() error {
		states := root.Text(t, "SELECT COALESCE(GROUP_CONCAT(state), '') FROM information_schema.processlist")
		if !strings.Contains(states, "Waiting for semi-sync ACK") {
			return fmt.Errorf("connections are in the states %q", states)
		}
		return nil
	})
	release = sync.OnceFunc(func() {
		set("enabled = OFF")
		Must(t, <-committed)
	})
	t.Cleanup(release)
	return release
}
