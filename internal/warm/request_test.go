package warm

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func requested(address string) *config.Cache {
	return &config.Cache{Definition: config.Definition{Key: "page:{slug}", Format: config.Opaque}, Warm: &config.Warm{Request: config.Secret(address)}}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheApplicationIsAskedForEachKey(t *testing.T) {
	var mu sync.Mutex
	var asked []string
	app := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, r.RequestURI)
	})
	f := newFixture(t, "CREATE TABLE items (email VARCHAR(50) PRIMARY KEY, tag BINARY(1)); INSERT INTO items VALUES ('A b+c@d', 0xff), ('x/../y?z#&', 0x01)",
		`table: items, key: "item:{email|md5}:{tag}", format: opaque, warm: {request: "`+app+`/u/{email}?t={tag}"}`)
	f.want(Options{}, 2, 2)
	if slices.Sort(asked); !slices.Equal(asked, []string{"/u/A%20b%2Bc%40d?t=ff", "/u/x%2F..%2Fy%3Fz%23%26?t=01"}) {
		t.Errorf("got %q", asked)
	}
	f.wantError(Options{Replay: strings.NewReader("item:" + strings.Repeat("0", 32) + ":ff")}, "does not give back the fields")
}

func TestAValueStaysTextInAURL(t *testing.T) {
	template, err := parseURL(requested("http://127.0.0.1/p/{slug}/end?q={SLUG}&j={{}}"))
	testserver.Must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		address, err := template.expand([]string{value})
		if dots := value == "." || value == ".."; dots || err != nil {
			if dots != (err != nil) {
				t.Fatalf("got %q, %v", address, err)
			}
			return
		}
		u, err := url.Parse(address)
		if err != nil || u.Path != "/p/"+value+"/end" || strings.Count(u.EscapedPath(), "/") != 3 || u.Query().Get("q") != value || u.Query().Get("j") != "{}" {
			t.Fatalf("got %q, %v", address, err)
		}
	})
}

func TestABadURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for address, phrase := range map[string]string{
		"http://127.0.0.1/{s3cret}":         "no field of the key",
		"http://127.0.0.1/s3cret/{slug":     "no field of the key",
		"http://127.0.0.1{slug}/s3cret":     "in its host",
		"http://127.0.0.1/s3cret%/{slug}x%": "not a valid URL",
	} {
		if _, err := parseURL(requested(address)); err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestAnswersOfTheApplication(t *testing.T) {
	t.Parallel()
	var strays, flaky atomic.Int64
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	app := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/fine", http.StatusFound)
		case "/away":
			http.Redirect(w, r, elsewhere, http.StatusFound)
		case "/gone":
			http.NotFound(w, r)
		case "/forbidden":
			w.WriteHeader(http.StatusForbidden)
		case "/cut":
			panic(http.ErrAbortHandler)
		case "/flaky":
			if flaky.Add(1) == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}
	})
	cache, r := requested(app+"/{slug}?token=s3cret"), newRequester()
	for slug, want := range map[string]string{"moved": "1 0", "flaky": "1 0", "gone": "0 0", "away": "0 1", "forbidden": "0 1", "cut": "0 1"} {
		counts, err := r.getAll(t.Context(), cache, [][]string{{slug}})
		if err != nil || fmt.Sprint(counts.Loaded, counts.Failed) != want || strings.Contains(counts.Failure, "s3cret") || strings.Contains(counts.Failure, "127.") {
			t.Errorf("%s: got %+v, %v", slug, counts, err)
		}
	}
	if strays.Load() > 0 {
		t.Error("a redirect to another server was followed")
	}
	if _, err := r.getAll(t.Context(), cache, slices.Repeat([][]string{{"forbidden"}}, smallChunk)); !isFinal(err) {
		t.Errorf("a whole chunk failed, and it gave %v", err)
	}
}

func TestRequestsAtOnceAreBounded(t *testing.T) {
	var open, over atomic.Int64
	full := make(chan struct{})
	reached := sync.OnceFunc(func() { close(full) })
	app := serve(t, func(http.ResponseWriter, *http.Request) {
		defer open.Add(-1)
		if now := open.Add(1); now > requestsAtOnce {
			over.Add(1)
		} else if now == requestsAtOnce {
			reached()
		}
		<-full
	})
	counts, err := newRequester().getAll(t.Context(), requested(app+"/{slug}"), slices.Repeat([][]string{{"a"}}, 100))
	if err != nil || counts.Loaded != 100 || over.Load() > 0 {
		t.Errorf("got %+v, %v, with %d too many at once", counts, err, over.Load())
	}
}
