package config

import (
	"errors"
	"strings"
	"testing"
)

// servers takes four lines, so that what follows starts on line 5.
const servers = `mysql:
  dsn: app:hunter2@tcp(db:3306)/shop
redis:
  url: redis://:hunter2@cache
`

const oneCache = "caches:\n  user:\n    table: users\n    key: \"user:{id}\"\n"

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(text), UseAll)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return c
}

// mustRefuse also checks that no part of the tests' password shows.
func mustRefuse(t *testing.T, text string, line int, want string) {
	t.Helper()
	_, err := Parse([]byte(text), UseAll)
	var fault *Error
	if !errors.As(err, &fault) || fault.Line != line || !strings.Contains(fault.Message, want) || strings.Contains(fault.Message, "hunter") {
		t.Errorf("got %v\nwant line %d: …%s…, in:\n%.400s", err, line, want, text)
	}
}
