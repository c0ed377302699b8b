package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/status"
)

func TestWhoMayLook(t *testing.T) {
	const local, open = "127.0.0.1:7480", ":7480"
	for name, c := range map[string]struct {
		listen, password, host, given string
		code                          int
		says                          string
	}{
		"loopback":                  {local, "", local, "", 200, "shop"},
		"through a tunnel":          {local, "", "LocalHost:9000", "", 200, "shop"},
		"IPv6 without a port":       {"[::1]:80", "", "[::1]", "", 200, "shop"},
		"a foreign name":            {local, "", "example.com:7480", "", 403, "Host"},
		"a name that looks local":   {local, "", "127.0.0.1.example.com", "", 403, "Host"},
		"no name":                   {local, "", "", "", 403, "Host"},
		"a foreign name, signed in": {local, "sesame", "example.com", "sesame", 403, "Host"},
		"loopback with a password":  {local, "sesame", local, "", 401, "console.password"},
		"open without a password":   {open, "", "localhost", "", 403, "console.password"},
		"no password given":         {open, "sesame", "example.com", "", 401, "console.password"},
		"part of the password":      {open, "sesame", "example.com", "sesam", 401, "console.password"},
		"the password":              {open, "ses:ämé", "example.com", "ses:ämé", 200, "shop"},
	} {
		t.Run(name, func(t *testing.T) {
			collected := 0
			handler := Handler(&config.Config{Listen: c.listen, Console: config.Console{Password: config.Secret(c.password)}}, func() *status.Report {
				collected++
				return &status.Report{Name: "shop"}
			})
			get := func(path string) string {
				request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
				if request.Host = c.host; c.given != "" {
					request.SetBasicAuth("anyone", c.given)
				}
				handler.ServeHTTP(response, request)
				if response.Code != c.code || !strings.HasPrefix(response.Header().Get("Content-Security-Policy"), "default-src 'none'") {
					t.Errorf("%s: got %d, want %d; headers %v", path, response.Code, c.code, response.Header())
				}
				return response.Body.String()
			}
			get("/")
			if get("/main.js"); collected > 0 {
				t.Error("the page's files cost a report")
			}
			if body := get("/report.json"); !strings.Contains(body, c.says) || (collected > 0) != (c.code == http.StatusOK) {
				t.Errorf("after %d reports, want %q in %s", collected, c.says, body)
			}
		})
	}
}
