package harness

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/cachesync/cachesync/internal/testserver"
)

// document is a YAML mapping. It is never changed once it is shared.
type document = map[string]any

// parse reads YAML from a Go string, where it may be indented with tabs.
func parse(t testserver.T, text string) document {
	t.Helper()
	doc := document{}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", "  ")), &doc); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return doc
}

// merge lays changes over base. A null removes a key.
func merge(base, changes document) document {
	merged := document{}
	maps.Copy(merged, base)
	for key, value := range changes {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case document:
			inner, _ := merged[key].(document)
			merged[key] = merge(inner, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// Configure merges YAML into every node's configuration: `caches: {user: {ttl: 1h}}` changes one setting, and
// `caches: {user: null}` removes a cache. Commands see it at once, and a daemon at its next start.
func (e *Env) Configure(changes string) {
	e.t.Helper()
	doc := parse(e.t, changes)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.config = merge(e.config, doc)
}

// Override is Configure for this node alone.
func (n *Node) Override(changes string) {
	n.t.Helper()
	doc := parse(n.t, changes)
	n.env.mu.Lock()
	defer n.env.mu.Unlock()
	n.overrides = append(n.overrides, doc)
}

func (n *Node) yaml() []byte {
	n.t.Helper()
	n.env.mu.Lock()
	defer n.env.mu.Unlock()
	doc := n.env.config
	for _, changes := range n.overrides {
		doc = merge(doc, changes)
	}
	text, err := yaml.Marshal(doc)
	testserver.Must(n.t, err)
	return text
}

// ConfigFile writes the node's configuration as it is now, and returns its path.
func (n *Node) ConfigFile() string {
	n.t.Helper()
	// Renamed into place, since another command may be reading it.
	draft, err := os.CreateTemp(n.Dir, "draft")
	testserver.Must(n.t, err)
	defer draft.Close()
	_, err = draft.Write(n.yaml())
	testserver.Must(n.t, err)
	path := filepath.Join(n.Dir, "cachesync.yaml")
	testserver.Must(n.t, os.Rename(draft.Name(), path))
	return path
}

// ProxyMySQL puts a proxy between this node, its commands included, and MySQL. Call it before Start.
func (n *Node) ProxyMySQL() *testserver.Proxy {
	n.t.Helper()
	db := n.env.DB
	proxy := testserver.StartProxy(n.t, db.Server.Addr)
	n.Override(`mysql: {dsn: "` + strings.Replace(db.DSN, db.Server.Addr, proxy.Addr, 1) + `"}`)
	return proxy
}

// ProxyRedis does the same for a Redis that is not a cluster.
func (n *Node) ProxyRedis() *testserver.Proxy {
	n.t.Helper()
	proxy := testserver.StartProxy(n.t, n.env.RedisServer.Addr)
	n.Override(`redis: {url: "redis://` + proxy.Addr + `"}`)
	return proxy
}
