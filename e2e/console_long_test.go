//go:build long

package e2e

import (
	"context"
	"html"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

// consolePage returns the document that Chromium has made of a page once its scripts have run.
func consolePage(t *testing.T, url string) string {
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + testserver.TempDir(t), "--virtual-time-budget=1000", "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	return testserver.Output(t, exec.CommandContext(ctx, "chromium", args...))
}

func TestConsoleInABrowser(t *testing.T) {
	t.Parallel()
	c := openConsole(t)
	c.Run("warm", "tag")
	browse := func() string { return consolePage(t, c.url) }
	page := c.await(browse, "All is well", "Kafka", "2 of 2 caches ok", `class="line"`, "tag:{label}", `class="meter"`, "bloom", "owner", "Hot keys",
		"Warm-up", `class="share"`)
	if !strings.Contains(page, "<code>tag:"+html.EscapeString(consoleMarkup)+"</code>") || strings.Contains(page, "<b>bold") {
		t.Errorf("the key is not shown as text:\n%s", page)
	}

	c.revokeRedis()
	page = c.await(browse, "What to do", "<code>cachesync doctor</code>", "Unreachable")
	if strings.Index(page, "What to do") > strings.Index(page, "Unreachable") {
		t.Errorf("what is wrong does not come first:\n%s", page)
	}
}
