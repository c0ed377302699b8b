package sink

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// What a side key holds is told by its first byte. A note is a value that must not go
// in the key itself. Its mark is followed by its origin, and a reader ignores notes of
// any origin but its own. Like a lease, a note is deleted by every change to its key.
const (
	leaseMark = "L" // then the holder's token
	noRowMark = "N"

	keptMark        = "K" // a row that was read while the cache was behind
	fetchedMark     = "F" // what an application's loader gave for a cache of rows
	keptFetchedMark = "G" // what one gave while the cache was behind

	noteVersion = "1"
)

// View says what a reader may take from Redis, and where it stores what it loads.
type View struct {
	Cache   *config.Definition
	NullTTL time.Duration // how long "no such row" is remembered; 0 for not at all

	// Behind is set if no stream can be relied on to invalidate the cache. Then
	// values and "no such row" markers are ignored, and loads are noted for Keep.
	Behind bool
	Keep   time.Duration

	Filter *Filter // nil if there is none to ask, as when Behind is set

	Fetching bool   // loads come from the application
	Origin   string // see NewOrigin
}

// NewOrigin returns a name that two readers share if each can serve what the other has noted.
func NewOrigin(fingerprint, server string, keep time.Duration) string {
	return strconv.FormatUint(xxh3.HashString(strings.Join([]string{noteVersion, fingerprint, server, keep.String()}, " ")), 36) + ":"
}

// marks returns the marks of the notes that the view accepts.
func (v *View) marks() string {
	switch {
	case !v.Fetching:
		return keptMark
	case v.Behind:
		return keptMark + keptFetchedMark
	}
	return keptMark + keptFetchedMark + fetchedMark
}

func (v *View) storesNotes() bool { return v.Behind || v.Fetching && v.Cache.Format != config.Opaque }

// fillCommands returns the commands that store the value of the i-th lease.
func (v *View) fillCommands(leases *Leases, i int, value schema.Value, side string) []command {
	key := leases.Keys[i]
	ttl := lifetime(v.Cache, key)
	if value.Err != nil {
		return nil
	}
	// Redis has no empty collection, so a marker stands for one. It is an answer like any other, and lasts as long.
	if !value.Exists() && !v.Cache.Format.IsCollection() {
		if ttl = v.NullTTL.Milliseconds(); ttl == 0 {
			return nil
		}
	}
	note := func(mark string) []byte { return appendValue([]byte(mark+v.Origin), value) }
	switch {
	case v.Behind:
		mark := keptMark
		if v.Fetching {
			mark = keptFetchedMark
		}
		// Its age counts from the lease, however long the load and this command take.
		return []command{{"set", side, note(mark), "pxat", leases.taken[i] + shorter(ttl, v.Keep.Milliseconds())}}
	case v.storesNotes():
		return []command{setCommand(side, note(fetchedMark), ttl)}
	case !value.Exists():
		return []command{setCommand(side, []byte(noRowMark), ttl)}
	}
	return storeCommands(v.Cache, key, value, ttl)
}

// shorter bounds a TTL, for which 0 is no limit.
func shorter(ttl, bound int64) int64 {
	if ttl == 0 {
		return bound
	}
	return min(ttl, bound)
}

// The forms of a value inside a note or a copy.
const (
	noValue    = 'n'
	jsonValue  = 'j'
	itemsValue = 'i' // then each item after its length, in four bytes
)

func appendValue(dst []byte, value schema.Value) []byte {
	switch {
	case value.Items != nil:
		dst = append(dst, itemsValue)
		for _, item := range value.Items {
			dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(item))), item...)
		}
		return dst
	case value.JSON != nil:
		return append(append(dst, jsonValue), value.JSON...)
	}
	return append(dst, noValue)
}

// parseValue undoes appendValue, for text that begins with head. The value shares text's memory.
func parseValue(text, head string) (value schema.Value, ok bool) {
	if text, ok = strings.CutPrefix(text, head); !ok || text == "" {
		return value, false
	}
	rest := bytesOf(text[1:])
	switch text[0] {
	case jsonValue:
		return schema.Value{JSON: rest}, true
	case itemsValue:
		value.Items = [][]byte{}
		for len(rest) >= 4 && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-4) {
			end := 4 + int(binary.BigEndian.Uint32(rest))
			value.Items, rest = append(value.Items, rest[4:end:end]), rest[end:]
		}
		return value, len(rest) == 0
	}
	return value, text == string(noValue)
}
