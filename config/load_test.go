package config

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestReadsTheSameHoweverSaved(t *testing.T) {
	full := read(t, "testdata/full.yaml")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full)
	if err != nil {
		t.Fatal(err)
	}
	words := regexp.MustCompile(`\b(true|never|off|hash|cuckoo|bloom|arc|behind|rewrite|set|opaque|all|256MiB|5s|250ms|7d)\b`)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(full, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(full, "\n", "\r"),
		"BOM":             "\ufeff" + full,
		"UTF-16":          utf16,
		"trailing blanks": strings.ReplaceAll(full, "\n", " \t\n"),
		"markers":         "--- " + full + "...\n---\n",
		"upper case":      words.ReplaceAllStringFunc(full, strings.ToUpper),
		"quoted":          words.ReplaceAllString(full, `"$1"`),
		"spaced units":    strings.NewReplacer("256MiB", "256 MiB", "7%", "7 %", "1d12h", "1d 12h").Replace(full),
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustParse(t, text), mustParse(t, full)) })
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, "testdata/full.yaml"))
	f.Add(servers + "caches:\n  a: &a {table: '${T:-t}', key: 'a:{id}'}\n  b: {<<: [*a], key: 'b:{x}:{y}'}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "tls") && strings.Contains(text, "/dev") {
			t.Skip("a certificate's path could name a device")
		}
		for _, use := range []Sections{0, UseAll} {
			c, err := Parse([]byte(text), use)
			if err != nil {
				if !errors.As(err, new(*Error)) {
					t.Fatalf("%T: %[1]v", err)
				}
				continue
			}
			for _, cache := range c.Caches {
				if cache.Key == "" || cache.Line < 1 || cache.TTL < 0 || cache.Tables()[0].DB == "" || c.Cache(cache.Name) != cache {
					t.Fatalf("accepted %+v", cache)
				}
			}
		}
	})
}
