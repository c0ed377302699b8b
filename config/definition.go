package config

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/schema"
)

// Mode says what a change does to a key.
type Mode string

// The modes.
const (
	Invalidate Mode = "invalidate"
	Rewrite    Mode = "rewrite"
)

// Format says what a key holds.
type Format string

// The formats.
const (
	JSON   Format = "json"
	Hash   Format = "hash"
	Opaque Format = "opaque"
	List   Format = "list"
	Set    Format = "set"
	ZSet   Format = "zset"
)

// IsCollection reports whether the format is one of Redis's types that cannot be empty, and holds a query's result.
func (f Format) IsCollection() bool { return f == List || f == Set || f == ZSet }

// Write says how a cache takes writes. It is empty for one that takes none.
type Write string

// The ways to write.
const (
	Behind  Write = "behind"
	Through Write = "through"
)

// Definition is the part of a cache that the stream acts on. The capture's
// definitions travel with the stream, so its JSON form is a stored format and
// holds no secret.
type Definition struct {
	Name      string              `json:"name"`
	Table     schema.TablePattern `json:"table,omitzero"` // zero if the cache has DependsOn instead
	Key       string              `json:"key"`
	Format    Format              `json:"format"`
	Columns   []string            `json:"columns,omitempty"`
	Exclude   []string            `json:"exclude,omitempty"`
	Query     string              `json:"query,omitempty"`
	DependsOn []Dependency        `json:"depends_on,omitempty"`
	Copies    int                 `json:"copies,omitempty"` // of a hot key, on Redis Cluster
	Write     Write               `json:"write,omitempty"`

	// These do not bear on whether a stored value is right.
	Mode             Mode          `json:"mode,omitempty"`
	TTL              time.Duration `json:"ttl,omitempty"`           // 0 for never
	Jitter           float64       `json:"jitter,omitempty"`        // a fraction of TTL
	RefreshAfter     time.Duration `json:"refresh_after,omitempty"` // 0 when off
	DeleteAgainAfter time.Duration `json:"delete_again_after,omitempty"`
	Filter           *Filter       `json:"filter,omitempty"`
}

func (d Definition) definition() Definition { return d }

// Definitions returns the definitions of caches of any type that embeds one.
func Definitions[C interface{ definition() Definition }](caches []C) []Definition {
	definitions := make([]Definition, len(caches))
	for i, cache := range caches {
		definitions[i] = cache.definition()
	}
	return definitions
}

// Filter configures the filter of the keys that exist.
type Filter struct {
	Kind      string  `json:"kind"` // "bloom" or "cuckoo"
	ErrorRate float64 `json:"error_rate"`
}

// Fingerprint is equal for two definitions if values stored under one are right under the other.
func (d Definition) Fingerprint() string {
	d.Mode, d.TTL, d.Jitter, d.RefreshAfter, d.DeleteAgainAfter, d.Filter = "", 0, 0, 0, 0, nil
	encoded, _ := json.Marshal(d) // it holds nothing that can fail
	return strconv.FormatUint(xxh3.Hash(encoded), 36)
}

// Template parses the key.
func (d *Definition) Template() (*schema.Template, error) {
	return schema.ParseTemplate(d.Key, d.Format != Opaque)
}

// Rewrites reports whether the stream stores values. It never does for a cache that
// takes writes, or the echo of an older write could hide a newer one.
func (d *Definition) Rewrites() bool { return d.Mode == Rewrite && d.Write == "" }

// Caches reports whether a column is part of the cached value.
func (d *Definition) Caches(column string) bool {
	named := func(name string) bool { return strings.EqualFold(name, column) }
	return (len(d.Columns) == 0 || slices.ContainsFunc(d.Columns, named)) && !slices.ContainsFunc(d.Exclude, named)
}

// Tables returns the tables whose changes bear on the cache.
func (d *Definition) Tables() []schema.TablePattern {
	if len(d.DependsOn) == 0 {
		return []schema.TablePattern{d.Table}
	}
	tables := make([]schema.TablePattern, len(d.DependsOn))
	for i, dependency := range d.DependsOn {
		tables[i] = dependency.Table
	}
	return tables
}

// Lookups counts the dependencies that ask MySQL for their keys.
func (d *Definition) Lookups() (n int) {
	for _, dependency := range d.DependsOn {
		if dependency.Lookup != "" {
			n++
		}
	}
	return n
}
