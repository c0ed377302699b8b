package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

func TestExampleConsumer(t *testing.T) {
	t.Parallel()
	dir := testserver.TempDir(t)
	program := harness.Build(t, "examples/consumer")
	e := harness.New(t, harness.Setup{
		Schema: "CREATE TABLE users (id INT PRIMARY KEY, name TEXT)", Caches: `user: {table: users, key: "user:{id}"}`, Kafka: true,
	})
	e.Start()
	e.SQL("INSERT INTO users VALUES (1, 'Ada'); UPDATE users SET name = 'Bo'; DELETE FROM users")
	e.Wait()

	log := testserver.Log(filepath.Join(dir, "consumer.log"))
	consumer := log.Spawn(t, exec.Command(program, "-brokers", strings.Join(e.Kafka.Brokers, ","), "-topic", e.Name+".changes", "-group", e.Name+"-example"))
	defer consumer.Kill(t)
	const want = `c users null -> {"id":1,"name":"Ada"}
u users {"id":1,"name":"Ada"} -> {"id":1,"name":"Bo"}
d users {"id":1,"name":"Bo"} -> null
`
	e.Eventually("the consumer to print the changes", func() error {
		if text := log.Text(); !strings.Contains(text, want) {
			return fmt.Errorf("it printed:\n%s", text)
		}
		return nil
	})
	if state := consumer.Stop(t); !state.Success() {
		t.Errorf("after SIGTERM: %v\n%s", state, log.Text())
	}
}
