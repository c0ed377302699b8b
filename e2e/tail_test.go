package e2e

import (
	"bufio"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/pipeline"
)

// Without GTIDs, a capture would write its heartbeat.
func TestTailIsADryRun(t *testing.T) {
	t.Parallel()
	setup := commandsSetup()
	setup.MySQLFlags = testserver.NoGTIDs
	e := harness.New(t, setup)
	output, input, err := os.Pipe()
	testserver.Must(t, err)
	defer output.Close()
	tail := e.Command("tail", "user")
	tail.Stdout, tail.Stderr = input, input
	testserver.Must(t, tail.Start())
	defer func() { _, _ = tail.Process.Kill(), tail.Wait() }()
	testserver.Must(t, input.Close())
	testserver.Must(t, output.SetReadDeadline(time.Now().Add(testserver.Patience)))
	lines := bufio.NewScanner(output)
	if !lines.Scan() || !strings.Contains(lines.Text(), "following the binlog") {
		t.Fatalf("tail began with %q", lines.Text())
	}

	e.SQL("UPDATE tags SET label = 'unseen'")
	e.SQL("UPDATE users SET name = ? WHERE id = 1", "\x1b\u009b2J")
	e.SQL("DELETE FROM users WHERE id = 2; TRUNCATE users")
	var got []string
	for len(got) < 3 && lines.Scan() {
		var effect pipeline.Effect
		if err := json.Unmarshal(lines.Bytes(), &effect); err != nil || strings.ContainsAny(lines.Text(), "\x1b\u009b") {
			t.Fatalf("tail printed %q", lines.Text())
		}
		summary := effect.Op + " " + string(effect.After)
		for _, key := range effect.Keys {
			summary += " " + key.Action + " " + key.Key
		}
		for _, resync := range effect.Resyncs {
			summary += " " + resync.Caches[0]
		}
		got = append(got, summary)
	}
	if want := []string{`update {"id":1,"name":"\u001b\u009b2J"} set user:1`, "delete  delete user:2", "resync  user"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	testserver.Must(t, tail.Process.Signal(os.Interrupt))
	testserver.Must(t, tail.Wait())
	if made := e.DB.Text(t, "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = 'cachesync'"); made != "0" || len(e.Keys("*")) > 0 {
		t.Errorf("tail wrote something: %s databases, keys %v", made, e.Keys("*"))
	}
}
