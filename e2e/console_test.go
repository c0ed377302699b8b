package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/testserver"
)

const consoleMarkup = `<img src=x onerror=alert(1)><b>bold</b>`

// consoleViewer looks at a deployment whose console and Redis have a password, and whose hot key holds markup.
type consoleViewer struct {
	*harness.Env
	t   *testing.T
	url string
}

func openConsole(t *testing.T) consoleViewer {
	e := monitoringDeployment(t, "console: {password: "+monitoringSecret+"}")
	testserver.Must(t, e.Redis.Do(t.Context(), "ACL", "SETUSER", "shop", "on", ">"+monitoringSecret, "~*", "&*", "+@all").Err())
	e.Configure(`redis: {url: "redis://shop:` + monitoringSecret + "@" + e.RedisServer.Addr + `"}`)
	e.SQL("INSERT INTO tags VALUES (?)", consoleMarkup)
	e.Start()
	e.Wait()

	gateway := writerOf(t, e.Node)
	var reader sync.WaitGroup
	t.Cleanup(reader.Wait)
	reader.Go(func() {
		_ = pace.Every(t.Context(), 20*time.Millisecond, func() error {
			gateway.MGet(t.Context(), slices.Repeat([]string{"tag:" + consoleMarkup}, 20)...)
			return nil
		})
	})
	c := consoleViewer{e, t, "http://anyone:" + monitoringSecret + "@" + e.Listen}
	c.await(c.get("/report.json"), `"problems":[]`, `"hot_keys"`)
	return c
}

// revokeRedis makes the daemon's password wrong, which is when an error is most likely to quote it.
func (c consoleViewer) revokeRedis() {
	testserver.Must(c.t, c.Redis.Do(c.t.Context(), "ACL", "DELUSER", "shop").Err())
	c.await(c.get("/report.json"), `"unreachable":["redis"]`, "cachesync doctor")
}

func (c consoleViewer) get(path string) func() string {
	return func() string {
		response, err := (&http.Client{Timeout: testserver.Patience}).Get(c.url + path)
		testserver.Must(c.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testserver.Must(c.t, err)
		return response.Header.Get("Content-Type") + "\n" + string(body)
	}
}

// await looks until it sees each of the texts, and must never see a secret.
func (c consoleViewer) await(look func() string, texts ...string) (seen string) {
	c.Eventually("the console", func() error {
		if seen = look(); strings.Contains(seen, monitoringSecret) {
			c.t.Fatalf("a secret is shown in:\n%s", seen)
		}
		for _, text := range texts {
			if !strings.Contains(seen, text) {
				return fmt.Errorf("no %q in:\n%s", text, seen)
			}
		}
		return nil
	})
	return seen
}

func TestConsoleServesItsPageAndNoSecret(t *testing.T) {
	t.Parallel()
	c := openConsole(t)
	c.await(c.get("/"), "text/html", `src="main.js"`)
	c.await(c.get("/main.js"), "text/javascript", "report.json")
	c.await(c.get("/report.json"), "application/json", `"kafka":true`, `tag:\u003cimg src=x`)
	c.revokeRedis()
	c.await(c.get("/metrics"), `cachesync_server_up{server="redis"} 0`)
}
