package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

// manual returns the text of the README and of each page, by path.
func manual(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../docs/*.md")
	testserver.Must(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, "../README.md") {
		pages[path] = monitoringFile(t, path)
	}
	return pages
}

// captured returns what a pattern's one group matches, wherever the pattern does.
func captured(pattern, text string) (groups []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	return groups
}

func TestManualHasNoBrokenLink(t *testing.T) {
	t.Parallel()
	pages := manual(t)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for path, text := range pages {
		for _, link := range captured(`\]\(([^):\s]+)\)`, text) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			isAnchor := func(heading string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.ContainsFunc(captured(`(?m)^#+ (.*)`, pages[target]), isAnchor) {
				t.Errorf("%s links to %s, which is not there", path, link)
			}
		}
	}
}

func TestManualAndHelpAgreeOnCommandsAndFlags(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{})
	flags, subcommands := map[string][]string{}, map[string][]string{} // by command, such as "cachesync buffer flush"
	var visit func(command string)
	visit = func(command string) {
		_, help, _ := strings.Cut(e.Run(append(strings.Fields(command)[1:], "--help")...), "Usage:")
		_, listed, _ := strings.Cut(help, "Available Commands:\n")
		listed, _, _ = strings.Cut(listed, "\n\n")
		flags[command], subcommands[command] = captured(`(?m)^ +(?:-\w, )?(--[a-z-]+)`, help), captured(`(?m)^  (\w+)`, listed)
		for _, name := range subcommands[command] {
			if name != "help" && name != "completion" {
				visit(command + " " + name)
			}
		}
	}
	visit("cachesync")

	var whole strings.Builder
	for path, text := range manual(t) {
		whole.WriteString(text)
		for _, line := range captured("(?m)(?:^|`|\\$ |&& )(cachesync [^`|&#\n]*)", strings.Join(captured("(?s)(```.*?```|`[^`]+`)", text), "\n")) {
			command := "cachesync"
			for _, word := range strings.Fields(line)[1:] {
				switch {
				case strings.HasPrefix(word, "--") && !slices.Contains(flags[command], word):
					t.Errorf("%s: %s has no flag %s", path, command, word)
				case slices.Contains(subcommands[command], word):
					command += " " + word
				case subcommands[command] != nil && 'a' <= word[0] && word[0] <= 'z':
					t.Errorf("%s: %s has no command %s", path, command, word)
				}
			}
		}
	}
	for command := range flags {
		for _, name := range slices.Concat(subcommands[command], flags[command]) {
			if name != "help" && name != "--help" && !regexp.MustCompile("`[^`\n]*"+name+`\b`).MatchString(whole.String()) {
				t.Errorf("the manual lacks %s of %s", name, command)
			}
		}
	}
}

// Each example is run as it stands, but for its addresses.
func TestGuideExamplesServeTheirRows(t *testing.T) {
	t.Parallel()
	e := harness.New(t, harness.Setup{Gateway: true, Schema: `
		CREATE TABLE users (id INT PRIMARY KEY, name TEXT); INSERT INTO users VALUES (1, 'Ada');
		CREATE TABLE products (id INT PRIMARY KEY, stock INT, status TEXT); INSERT INTO products VALUES (1, 5, 'live');
		CREATE TABLE countries (code CHAR(2) PRIMARY KEY); INSERT INTO countries VALUES ('1');
		CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (1)`})
	examples := captured("(?s)```yaml\n(.*?)```", monitoringFile(t, "../docs/guide.md"))
	if len(examples) == 0 {
		t.Fatal("the guide has no example")
	}
	for _, example := range examples {
		e.Configure("caches: null")
		e.Configure(example)
		e.Configure(fmt.Sprintf("{mysql: {dsn: %q}, redis: {url: %q}}", e.DB.DSN, e.RedisServer.URL))
		e.Run("doctor")
		e.Start()
		if !strings.Contains(example, "opaque") {
			gateway := writerOf(t, e.Node)
			for _, prefix := range captured(`key: "(\w+:)`, example) {
				if row, err := gateway.Get(t.Context(), prefix+"1").Result(); err != nil {
					t.Errorf("%s1 is %q, %v, with:\n%s", prefix, row, err, example)
				}
			}
		}
		e.Stop()
	}
}
