package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	monitoringDir    = "../packaging/monitoring"
	monitoringSecret = "s3cr3t-0f-the-shop"
)

// monitoringDeployment uses everything that has a metric or a place in the console.
func monitoringDeployment(t *testing.T, config string) *harness.Env {
	return harness.New(t, harness.Setup{
		Schema: writingSchema + `; CREATE TABLE tags (label VARCHAR(64) PRIMARY KEY); INSERT INTO tags VALUES ('new')`,
		Caches: `{item: {table: items, key: "item:{id}", write: behind},
			tag: {table: tags, key: "tag:{label}", filter: bloom, audit: 100, hot: {per_second: 10}, local: {size: 1MiB}}}`,
		Gateway: true, Kafka: true, Config: config,
	})
}

// awaitMetrics scrapes until each series has at least its value, or exactly 0 if that is 0. It returns that scrape.
func awaitMetrics(e *harness.Env, want map[string]float64) (text string) {
	e.Eventually("the metrics", func() error {
		_, text = e.HTTP("/metrics")
		for series, least := range want {
			_, rest, _ := strings.Cut(text, "\ncachesync_"+series+" ")
			value, _, _ := strings.Cut(rest, "\n")
			if got, err := strconv.ParseFloat(value, 64); err != nil || got < least || least == 0 && got != 0 {
				return fmt.Errorf("%s is %q, want %v", series, value, least)
			}
		}
		return nil
	})
	return text
}

func monitoringFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testserver.Must(t, err)
	return string(text)
}

func TestMetricsFollowTheDeployment(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	e := monitoringDeployment(t, onlyWhenAsked+"\nconsole: {password: "+monitoringSecret+"}")
	mysql, redis := e.ProxyMySQL(), e.ProxyRedis()
	e.Start()
	e.Wait()
	awaitMetrics(e, map[string]float64{`filter_serving{cache="tag"}`: 1, "buffer_owner": 1})
	e.SQL("INSERT INTO tags VALUES ('old')")
	e.Wait()
	gateway := writerOf(t, e.Node)
	testserver.Must(t, gateway.HIncrBy(ctx, "item:1", "stock", 1).Err())
	e.Eventually("a local hit", func() error {
		testserver.Must(t, gateway.Get(ctx, "tag:new").Err())
		if _, text := e.HTTP("/metrics"); strings.Contains(text, `{cache="tag",tier="local"} 0`) {
			return fmt.Errorf("none in:\n%s", text)
		}
		return nil
	})
	testserver.Must(t, e.Redis.Set(ctx, "tag:old", `{"label":"wrong"}`, 0).Err())
	well := awaitMetrics(e, map[string]float64{
		`server_up{server="mysql"}`: 1, `server_up{server="redis"}`: 1, "problems": 0, "capturing": 1, "partitions": 4,
		"changes_captured_total": 1, "changes_applied_total": 1, "lag_seconds": 1e-9, "mysql_queries_total": 1,
		`cache_state{cache="tag",state="ok"}`: 1, `cache_state{cache="tag",state="behind"}`: 0, `cache_max_staleness_seconds{cache="tag"}`: 30,
		`reads_total{cache="tag",tier="local"}`: 1, `reads_total{cache="tag",tier="miss"}`: 1, `loads_total{cache="tag"}`: 1,
		`audit_mismatches_total{cache="tag"}`: 1, `audit_wrong_keys{cache="tag"}`: 1,
		"buffer_pending_writes": 1, "buffer_oldest_seconds": 1e-9, "buffer_parked_writes": 0,
	})
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(well)
	testserver.Output(t, lint)
	if code, _ := e.HTTP("/"); code != http.StatusUnauthorized {
		t.Errorf("the console answers %d without its password", code)
	}

	// One server refuses, and the other hangs.
	mysql.Retarget("")
	mysql.Cut()
	redis.Silence()
	down := awaitMetrics(e, map[string]float64{
		`server_up{server="mysql"}`: 0, `server_up{server="redis"}`: 0, "problems": 1, "buffer_pending_writes": 1,
	})
	if strings.Contains(down, "cachesync_lag_seconds") {
		t.Error("a lag is given that cannot be known")
	}
	if strings.Contains(well+down, monitoringSecret) || strings.Contains(well+down, "tag:") {
		t.Errorf("the metrics hold a secret or a key:\n%s", well+down)
	}
	monitoringNamesAgree(t, well+down)
}

// monitoringNamesAgree checks that what the rules, the dashboard and the manual name exists, and that the manual is complete.
func monitoringNamesAgree(t *testing.T, scraped string) {
	metric := regexp.MustCompile(`\b(cachesync|go|process)_[a-z_]+`)
	exists := map[string]bool{}
	for _, name := range metric.FindAllString(scraped, -1) {
		exists[name] = true
	}
	const manual = "../docs/monitoring.md"
	for _, path := range []string{monitoringDir + "/alerts.yml", monitoringDir + "/dashboard.json", manual} {
		named := metric.FindAllString(monitoringFile(t, path), -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range named {
			if !exists[name] {
				t.Errorf("%s names %s, which does not exist", path, name)
			}
		}
		for name := range exists {
			if path == manual && strings.HasPrefix(name, "cachesync_") && !slices.Contains(named, name) {
				t.Errorf("%s lacks %s", path, name)
			}
		}
	}
}

func TestPromtoolAcceptsTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testserver.Must(t, json.Unmarshal([]byte(monitoringFile(t, monitoringDir+"/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	queries := filepath.Join(t.TempDir(), "queries.yml")
	testserver.Must(t, os.WriteFile(queries, []byte(rules), 0o600))
	testserver.Output(t, exec.Command("promtool", "check", "rules", monitoringDir+"/alerts.yml", queries))
	testserver.Output(t, exec.Command("promtool", "test", "rules", monitoringDir+"/alerts_test.yml"))
}
