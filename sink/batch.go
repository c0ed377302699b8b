package sink

import (
	"slices"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// Op is what a batch does to one key. Every Op deletes the key's side key, which voids any lease on it.
type Op struct {
	Key    string
	Value  schema.Value // the zero Value deletes the key
	Reload bool         // after deleting, have it loaded from MySQL
	Place  checkpoint.Place
}

// CacheOps holds a batch's operations on one cache, at most one for each key.
type CacheOps struct {
	Cache *config.Definition
	Ops   []Op
}

// Batch is one step of a partition.
type Batch struct {
	Caches   []CacheOps
	Filters  []FilterOps
	Causes   []Cause
	Progress Progress
	Term     *checkpoint.Term
}

// onlyDelete is what is left of a batch when Redis is full.
func (b *Batch) onlyDelete() {
	for _, cache := range b.Caches {
		for i := range cache.Ops {
			cache.Ops[i].Value, cache.Ops[i].Reload = schema.Value{}, false
		}
	}
}

// commandList builds the commands for a batch on a plain server. Redis's time per
// key is what limits catch-up, so it names many keys in each command. Its memory
// is reused from batch to batch.
type commandList struct {
	commands []command
	sides    [][]byte
	bytes    []byte // of the sides
}

func (l *commandList) reset() {
	clear(l.commands)
	l.commands, l.sides, l.bytes = l.commands[:0], l.sides[:0], l.bytes[:0]
}

func (l *commandList) add(s *Sink, cache CacheOps, hasMSETEX bool) {
	for ops := range slices.Chunk(cache.Ops, luaMaxArgs/2) {
		del := append(make(command, 0, 1+2*len(ops)), "del")
		for i := range ops {
			start := len(l.bytes)
			l.bytes = s.appendSideKey(l.bytes, ops[i].Key)
			l.sides = append(l.sides, l.bytes[start:])
			del = append(del, asText(&l.sides[len(l.sides)-1]))
			if ops[i].Value.JSON == nil || cache.Cache.Format != config.JSON {
				del = append(del, &ops[i].Key)
			}
		}
		l.commands = append(l.commands, del)
	}
	if cache.Cache.Format == config.JSON && (hasMSETEX || cache.Cache.TTL == 0) && cache.Cache.RefreshAfter == 0 {
		l.setInGroups(cache)
		return
	}
	for _, op := range cache.Ops {
		if op.Value.Exists() {
			l.commands = append(l.commands, storeCommands(cache.Cache, op.Key, op.Value, lifetime(cache.Cache, op.Key))...)
		}
	}
}

func (l *commandList) setInGroups(cache CacheOps) {
	for ops := range slices.Chunk(cache.Ops, expiryShare(len(cache.Ops))) {
		var set command
		for i := range ops {
			if ops[i].Value.Exists() {
				if set == nil {
					set = make(command, 2, 4+2*len(ops))
				}
				set = append(set, &ops[i].Key, asText(&ops[i].Value.JSON))
			}
		}
		if set != nil {
			l.commands = append(l.commands, setMany(set, lifetime(cache.Cache, ops[0].Key)))
		}
	}
}
