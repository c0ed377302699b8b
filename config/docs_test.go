package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page := read(t, "../docs/configuration.md")
	var source strings.Builder
	for _, path := range glob(t, "*.go") {
		if !strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
	}
	known := map[string]bool{}
	for _, m := range regexp.MustCompile(`(?m)(?:^\t+|fields\{)"(\w+)": `).FindAllStringSubmatch(source.String(), -1) {
		known[m[1]] = true
	}
	// A key is documented by the first cell of a table's row, as `name` or `parent.name`.
	documented := map[string]bool{}
	for _, m := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\|").FindAllStringSubmatch(page, -1) {
		for key := range strings.SplitSeq(m[1], ".") {
			documented[key] = true
		}
	}
	if !known["dsn"] {
		t.Fatal("the decoder's tables were not found")
	}
	for key := range known {
		if !documented[key] {
			t.Errorf("%s is not documented", key)
		}
	}
	for key := range documented {
		if !known[key] {
			t.Errorf("%s is documented, but is not a key", key)
		}
	}
}

func TestDocumentedExamplesParse(t *testing.T) {
	examples := 0
	for _, path := range append(glob(t, "../docs/*.md"), "../README.md") {
		page, _ := os.ReadFile(path)
		for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			example, use := m[1], UseAll
			if !strings.Contains("\n"+example, "\ncaches:") {
				continue
			}
			for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(example, -1) {
				t.Setenv(variable[1], "example")
			}
			if !strings.Contains("\n"+example, "\nmysql:") {
				example, use = example+"mysql: {dsn: /shop}\n", UseAll&^UseRedis
			}
			if strings.Contains(example, ".pem") { // the certificates are the reader's own
				use = UseWarm
			}
			if _, err := Parse([]byte(example), use); err != nil {
				t.Errorf("%s: %v, in:\n%s", path, err, m[1])
			}
			examples++
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
