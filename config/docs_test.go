package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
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

// Writing out a key's documented default must change nothing.
func TestDocumentedDefaultsAreTheDefaults(t *testing.T) {
	const base = `{mysql: {dsn: /shop}, redis: {url: "redis://cache"}, kafka: {brokers: "kafka:9092"}, buffer: {},
		caches: {c: {table: t, key: "c:{id}", write: through, filter: {}, local: {}, hot: {}, warm: {}}}}`
	deployment, caches, _ := strings.Cut(read(t, "../docs/configuration.md"), "\n## Caches\n")
	row := regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| (?:`([^`]+)`|(off)) \\|")
	with := func(path, text string) *Config {
		var file yaml.Node
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(base, "\n", "")), &file); err != nil {
			t.Fatal(err)
		}
		place(file.Content[0], strings.Split(path, "."), text)
		written, err := yaml.Marshal(&file)
		if err != nil {
			t.Fatal(err)
		}
		return mustParse(t, string(written))
	}
	for parent, page := range map[string]string{"": deployment, "caches.c.": caches} {
		rows := row.FindAllStringSubmatch(page, -1)
		if len(rows) == 0 {
			t.Errorf("no default was found under %q", parent)
		}
		for _, m := range rows {
			t.Run(m[1], func(t *testing.T) { equal(t, with(parent+m[1], m[2]+m[3]), with(parent+m[1], "")) })
		}
	}
}

// place sets the value at a path of mappings, which it makes if need be. Empty text removes the value.
func place(mapping *yaml.Node, path []string, text string) {
	value := &yaml.Node{Kind: yaml.MappingNode}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == path[0] {
			value = mapping.Content[i+1]
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		}
	}
	switch {
	case len(path) > 1:
		place(value, path[1:], text)
	case text == "":
		return
	default:
		value = &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: path[0]}, value)
}

func TestDocumentedExamplesParse(t *testing.T) {
	examples := 0
	for _, path := range append(glob(t, "../docs/*.md"), "../README.md") {
		page, _ := os.ReadFile(path)
		for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
			example, use := m[1], UseAll
			if strings.HasPrefix(example, "scrape_configs:") { // Prometheus's
				continue
			}
			if !strings.Contains("\n"+example, "\ncaches:") {
				example += oneCache
			}
			for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(example, -1) {
				t.Setenv(variable[1], "example")
			}
			if !strings.Contains("\n"+example, "\nmysql:") {
				example, use = example+"mysql: {dsn: /shop}\n", UseAll&^UseRedis
			}
			if strings.Contains(example, "tls: {") { // the certificates are the reader's own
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
