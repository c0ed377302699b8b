package checkpoint

import (
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Checkpoint is a point between two transactions at which capture can resume.
// In the stream it is a mark: everything that MySQL had committed by Position,
// and by Time, came before it.
type Checkpoint struct {
	Term     uint64   `json:"term"`
	Position Position `json:"position"`       // without a file, capture resumes by GTID
	GTID     string   `json:"gtid,omitempty"` // never ahead of Position

	// FileCreated tells the file from another of its name, after a reset or a restore. 0 if unknown.
	FileCreated uint32 `json:"file_created,omitempty"`

	// Prepared says where each undecided XA transaction starts. The map is shared: copy it to change it.
	Prepared map[string]Position `json:"prepared,omitempty"`

	Time time.Time `json:"time,omitzero"` // on MySQL's clock

	// Follows is set only on the checkpoint that begins a term: it is the place that
	// the term continues from. A worker that has not reached it has missed changes.
	Follows Place `json:"follows,omitzero"`
}

// Place returns the checkpoint's place in the stream.
func (c Checkpoint) Place() Place { return c.Position.Place(c.Term) }

// Delivered returns the place up to which every partition was given the stream.
func (c Checkpoint) Delivered() Place {
	if c.Follows != (Place{}) {
		return c.Follows
	}
	return c.Place()
}

// Term is a stretch of the stream in which places are comparable: one server, one
// set of definitions, one partition count. A Term never changes.
type Term struct {
	// Number is the time of its making in milliseconds, or more. So it is above
	// every earlier term's even when all record of those is lost.
	Number uint64 `json:"number"`
	Parent uint64 `json:"parent,omitempty"` // the stored term that it replaced

	// Began is on MySQL's clock. What was committed before it may be a replay.
	Began  time.Time  `json:"began"`
	Reason string     `json:"reason"`
	First  bool       `json:"first,omitempty"` // the deployment had never run before
	Start  Checkpoint `json:"start"`

	Server     string  `json:"server"`
	FoldCase   bool    `json:"fold_case,omitempty"`  // the server ignores the case of table names
	Partitions int     `json:"partitions,omitempty"` // 0 when changes pass in process
	Caches     []Cache `json:"caches"`
}

// Fences is the number of partitions that apply the term.
func (t *Term) Fences() int { return max(t.Partitions, 1) }

// Cache returns the cache of that name, or nil.
func (t *Term) Cache(name string) *Cache {
	for i := range t.Caches {
		if t.Caches[i].Name == name {
			return &t.Caches[i]
		}
	}
	return nil
}

// Captures reports whether the term has a cache of that name and fingerprint.
func (t *Term) Captures(name, fingerprint string) bool {
	cache := t.Cache(name)
	return cache != nil && cache.Fingerprint() == fingerprint
}

// Cache is a definition as captured.
type Cache struct {
	config.Definition

	// KeyTypes has a schema.Type for each field of the key. With it, a cache's keys
	// are still recognised when its table is gone.
	KeyTypes string `json:"key_types,omitempty"`
}

// Keys recognises the cache's keys. It returns nil if their types were never known.
func (c *Cache) Keys() *schema.Keys {
	template, err := c.Template()
	if err != nil || len(template.Fields()) != len(c.KeyTypes) {
		return nil
	}
	return template.Typed([]schema.Type(c.KeyTypes))
}

// Move is an operator's request that capture continue from somewhere else.
type Move struct {
	Position  Position  `json:"position,omitzero"`
	GTID      string    `json:"gtid,omitempty"`
	Server    string    `json:"server"` // the one that Position belongs to
	Reason    string    `json:"reason"`
	Requested time.Time `json:"requested"`
}
