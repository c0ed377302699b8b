// Package console serves a read-only page that shows the state of a deployment.
package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

//go:embed page
var files embed.FS

// reportLife is a little under the page's interval, so that one viewer always gets a new report.
const reportLife = 1500 * time.Millisecond

// policy lets the page load only its own files. Trusted types make the browser refuse to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// snapshot is what the page is drawn from.
type snapshot struct {
	*status.Report
	Time  time.Time `json:"time"` // ages are counted from this, since the viewer's clock may be wrong
	Kafka bool      `json:"kafka"`
}

// Handler serves the console. It calls collect only for viewers, who share each report.
func Handler(cfg *config.Config, collect func() *status.Report) http.Handler {
	latest := pace.Recent(reportLife, func() snapshot {
		report := collect()
		return snapshot{report, time.Now(), cfg.Kafka != nil}
	})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /report.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(latest()) // the viewer has gone
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "page/index.html") })
	mux.HandleFunc("GET /{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "page/"+r.PathValue("file"))
	})
	return guard(cfg, mux)
}

func guard(cfg *config.Config, next http.Handler) http.Handler {
	loopback, password := config.Loopback(cfg.Listen), cfg.Console.Password
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch {
		case !loopback && password == "":
			http.Error(w, "The console is shut, because `listen` is not a loopback address. Set `console.password` to open it.", http.StatusForbidden)
		case loopback && !namesLoopback(r.Host): // any site can point its own name at 127.0.0.1
			http.Error(w, "The console listens on loopback, so it answers only to localhost or a loopback address in the Host header.", http.StatusForbidden)
		case password != "" && !knows(r, password):
			header.Set("WWW-Authenticate", `Basic realm="cachesync", charset="UTF-8"`)
			http.Error(w, "Give `console.password` as the password, with any user name.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// namesLoopback takes any port, or none, as a tunnel may change it.
func namesLoopback(host string) bool {
	return config.Loopback(net.JoinHostPort((&url.URL{Host: host}).Hostname(), "0"))
}

// knows compares digests, so that the time tells nothing of the password, not even its length.
func knows(r *http.Request, password config.Secret) bool {
	_, given, _ := r.BasicAuth()
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
