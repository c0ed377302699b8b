package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestKcatReadsTheTopicAsDocumented(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{
		Kafka:  true,
		Schema: "CREATE TABLE users (id INT PRIMARY KEY, balance DECIMAL(6,2), password TEXT)",
		Caches: `user: {table: users, key: "user:{id}", mode: rewrite, exclude: [password]}`,
	})
	e.Start()
	e.SQL(`INSERT INTO users VALUES (1, 1.5, 'hunter2'); UPDATE users SET balance = NULL;
		UPDATE users SET id = 2; DELETE FROM users`)
	e.Wait()

	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "kcat", "-C", "-b", strings.Join(e.Kafka.Brokers, ","), "-t", e.Name+".changes",
		"-e", "-q", "-J", "-X", "fetch.wait.max.ms=10").Output()
	testserver.Must(t, err)
	if strings.Contains(string(output), "hunter2") {
		t.Error("an excluded column reached the topic")
	}

	changes, partitions, notices := map[string][]string{}, map[string]int{}, 0
	for line := range strings.Lines(string(output)) {
		var record struct {
			Partition int
			Headers   []string
			Key       string
			Payload   *string
		}
		testserver.Must(t, json.Unmarshal([]byte(line), &record))
		if record.Payload == nil {
			if notices++; len(record.Headers) == 0 {
				t.Errorf("a record has neither a value nor a header: %s", line)
			}
			continue
		}
		if previous, seen := partitions[record.Key]; seen && previous != record.Partition {
			t.Errorf("%s is in two partitions", record.Key)
		}
		partitions[record.Key] = record.Partition
		changes[record.Key] = append(changes[record.Key], readEnvelope(t, e, *record.Payload))
	}
	if notices == 0 {
		t.Error("the topic has no marks")
	}

	want := map[string][]string{
		`"id":1`: {
			`c null {"id":1,"balance":"1.50"}`,
			`u {"id":1,"balance":"1.50"} {"id":1,"balance":null}`,
			`d {"id":1,"balance":null} null`,
		},
		`"id":2`: {`c null {"id":2,"balance":null}`, `d {"id":2,"balance":null} null`},
	}
	for key, got := range changes {
		for id, history := range want {
			// A produce that was retried is there twice.
			if json.Valid([]byte(key)) && strings.Contains(key, "users") && strings.Contains(key, id) && slices.Equal(slices.Compact(got), history) {
				delete(want, id)
			}
		}
	}
	if len(want) > 0 || len(changes) != 2 {
		t.Errorf("the topic holds %q\nand lacks %q", changes, want)
	}
}

// readEnvelope checks a change's metadata, and returns its operation and rows.
func readEnvelope(t *testing.T, e *harness.Env, payload string) string {
	t.Helper()
	var change struct {
		Before, After json.RawMessage
		Op            string
		Time          int64 `json:"ts_ms"`
		Source        struct {
			DB, Table, File, GTID string
			Pos                   int64
			Row                   *int
			Server                json.Number `json:"server_id"`
			Time                  int64       `json:"ts_ms"`
		}
	}
	decoder := json.NewDecoder(strings.NewReader(payload))
	decoder.DisallowUnknownFields()
	testserver.Must(t, decoder.Decode(&change))

	const year2020 = 1577836800000
	s := change.Source
	if s.DB != e.DB.Name || s.Table != "users" || !strings.HasPrefix(s.File, "binlog.") || s.Pos == 0 || s.Row == nil ||
		s.GTID == "" && !e.DB.Server.MariaDB || string(s.Server) != e.DB.Text(t, "SELECT @@server_id") ||
		min(s.Time, change.Time) < year2020 {
		t.Errorf("wrong metadata in %s", payload)
	}
	return fmt.Sprintf("%s %s %s", change.Op, change.Before, change.After)
}
