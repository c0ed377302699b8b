package warm

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/pace"
)

const (
	requestsAtOnce  = 8 // by one process, for all its caches
	requestTimeout  = 15 * time.Second
	requestAttempts = 3
	requestPause    = 250 * time.Millisecond
	maxRedirects    = 5
	maxBody         = 16 << 20 // a page is read to its end, as an application may store it only then
)

// urlTemplate is warm.request. It may hold a token, so no error quotes any of it.
type urlTemplate struct {
	fixed  []string // around and between the fields
	fields []int    // indexes into the key's
}

var (
	placeholder = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}?|\}`)
	pastTheHost = regexp.MustCompile(`^[^:]*://[^/?#]+[/?#]`)
)

func parseURL(cache *config.Cache) (*urlTemplate, error) {
	key, err := cache.Template()
	if err != nil {
		return nil, err
	}
	text, names := string(settings(cache).Request), key.Fields()
	t, from := &urlTemplate{fixed: []string{""}}, 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		last, token := &t.fixed[len(t.fixed)-1], text[at[0]:at[1]]
		if *last, from = *last+text[from:at[0]], at[1]; token == "{{" || token == "}}" {
			*last += url.PathEscape(token[:1])
			continue
		}
		field := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold("{"+name+"}", token) })
		if field < 0 {
			return nil, fmt.Errorf("warm.request has braces, at character %d, that hold no field of the key %s; write {{ and }} for literal ones", at[0]+1, key)
		}
		t.fixed, t.fields = append(t.fixed, ""), append(t.fields, field)
	}
	t.fixed[len(t.fixed)-1] += text[from:]
	if len(t.fields) > 0 && !pastTheHost.MatchString(t.fixed[0]) {
		return nil, errors.New("warm.request has a field in its host, so a row would choose the server; put fields in the path or the query")
	}
	if parsed, err := url.Parse(strings.Join(t.fixed, "0")); err != nil || parsed.Hostname() == "" {
		return nil, errors.New("warm.request is not a valid URL; check its host and port, and write a literal % as %25")
	}
	return t, nil
}

// expand escapes each value so that it stays text in a path and in a query.
func (t *urlTemplate) expand(values []string) (string, error) {
	address := t.fixed[0]
	for i, field := range t.fields {
		if field >= len(values) {
			return "", errors.New("the task lacks a field of the key")
		}
		// Servers read these as steps through the path, escaped or not.
		if value := values[field]; (value == "." || value == "..") && !strings.Contains(address, "?") {
			return "", errors.New(`a value of "." or ".." cannot stand in a URL's path`)
		}
		address += strings.ReplaceAll(url.QueryEscape(values[field]), "+", "%20") + t.fixed[i+1]
	}
	return address, nil
}

// requester has the application fill its own keys.
type requester struct {
	client *http.Client
	slots  chan struct{}
}

func newRequester() *requester {
	return &requester{slots: make(chan struct{}, requestsAtOnce), client: &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{MaxIdleConnsPerHost: requestsAtOnce, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > maxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}}
}

// getAll requests each key. A few may fail; if a whole chunk does, the application is spared the rest.
func (r *requester) getAll(ctx context.Context, cache *config.Cache, keys [][]string) (counts Counts, err error) {
	template, err := parseURL(cache)
	if err != nil {
		return counts, finalError{err}
	}
	var mu sync.Mutex
	var requests sync.WaitGroup
	for _, values := range keys {
		r.slots <- struct{}{} // every request ends with the context
		requests.Go(func() {
			defer func() { <-r.slots }()
			found := false
			address, err := template.expand(values)
			if err == nil {
				found, err = r.get(ctx, address)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				counts.add(Counts{Failed: 1, Failure: "warm.request: " + err.Error()})
			} else if found {
				counts.Loaded++
			}
		})
	}
	if requests.Wait(); counts.Failed >= smallChunk {
		return counts, finalError{fmt.Errorf("%d requests in a row failed: %s", counts.Failed, counts.Failure)}
	}
	return counts, ctx.Err()
}

func (r *requester) get(ctx context.Context, address string) (found bool, err error) {
	for attempt := 1; ; attempt++ {
		status, err := r.status(ctx, address)
		switch {
		case err != nil:
			err = anonymous(err)
		case status/100 == 2 || status == http.StatusNotFound || status == http.StatusGone:
			return status/100 == 2, nil
		case status/100 == 3:
			return false, errors.New("the application redirects to another host, or in a circle; give the URL that it ends at")
		default:
			if err = fmt.Errorf("the application answered %d %s", status, http.StatusText(status)); status < 500 && status != http.StatusTooManyRequests {
				return false, err
			}
		}
		if attempt == requestAttempts || pace.Sleep(ctx, time.Duration(attempt)*requestPause) != nil {
			return false, err
		}
	}
}

func (r *requester) status(ctx context.Context, address string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("User-Agent", "cachesync-warm")
	response, err := r.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBody))
	return response.StatusCode, err
}

// anonymous tells why a request failed without net/http's words, which quote the URL or its host.
func anonymous(err error) error {
	_, unknown := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case unknown:
		return errors.New("its host's name cannot be resolved")
	case untrusted:
		return errors.New("the application's certificate is not trusted")
	case network != nil && network.Op == "dial":
		return errors.New("cannot connect to the application")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the application did not answer within %s", requestTimeout)
	}
	return errors.New("the application's answer was cut off, or was not HTTP")
}
