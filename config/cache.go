package config

import (
	"time"
)

// Cache is one entry under caches.
type Cache struct {
	Definition

	Line         int           // where the file names it
	NullTTL      time.Duration // 0 when off
	MaxStaleness time.Duration // 0 for never
	Local        *Local
	Hot          *Hot
	Writable     []string          // empty for all
	Min          map[string]string // a decimal floor for each column that has one
	Deletes      bool
	Warm         *Warm
	Audit        int // keys per second; 0 when off
}

// Local configures a process's own tier of a cache.
type Local struct {
	Policy  string // "tinylfu", "lru", "lfu" or "arc"
	Size    int64
	HotOnly bool
	Preload string // "hot", a SQL condition, or empty
}

// Hot says when a key is hot. The number of its copies is in the Definition.
type Hot struct {
	PerSecond int
	Resident  bool
}

// Warm says how Redis is filled ahead of reads.
type Warm struct {
	OnStart  bool
	Schedule string
	After    []string
	Where    string
	Keys     string
	PerRun   int64
	Rate     int
	Request  Secret // a URL template, which may hold a token
}
