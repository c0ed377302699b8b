package sink

import (
	"slices"
	"unsafe"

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

// setCommand stores a string for ttl milliseconds, or for good if that is 0.
func setCommand(key string, text []byte, ttl int64) command {
	if ttl == 0 {
		return command{"set", key, text}
	}
	return command{"set", key, text, "px", ttl}
}

// addCommands names the command that adds items, for each format that has them.
var addCommands = map[config.Format]string{config.Hash: "hset", config.List: "rpush", config.Set: "sadd", config.ZSet: "zadd"}

// storeCommands returns the commands that give a deleted key a value. They run in one step, so nobody sees a part of it.
func storeCommands(cache *config.Definition, key string, value schema.Value, ttl int64) []command {
	add, hasItems := addCommands[cache.Format]
	if !hasItems {
		return []command{setCommand(key, value.JSON, ttl)}
	}
	var commands []command
	for items := range slices.Chunk(value.Items, luaMaxArgs) {
		set := append(make(command, 0, 2+len(items)), add, key)
		for i := range items {
			if cache.Format == config.ZSet {
				i ^= 1 // ZADD takes the score first
			}
			set = append(set, items[i])
		}
		commands = append(commands, set)
	}
	if ttl != 0 {
		commands = append(commands, command{"pexpire", key, ttl})
	}
	return commands
}

// appendStore adds a value's commands to a script's arguments, after their number.
func appendStore(args []any, cache *config.Definition, key string, value schema.Value) []any {
	if !value.Exists() {
		return append(args, 0)
	}
	return appendCommands(args, storeCommands(cache, key, value, lifetime(cache, key)))
}

func appendCommands(args []any, commands []command) []any {
	args = append(args, len(commands))
	for _, c := range commands {
		args = appendCommand(args, c)
	}
	return args
}

// luaStore defines store(i, wanted), which runs or skips what appendStore put at ARGV[i].
const luaStore = luaRun + `
local function store(i, wanted)
  local commands = tonumber(ARGV[i])
  i = i + 1
  for _ = 1, commands do
    if wanted then i = run(i) else i = skip(i) end
  end
  return i
end
`

// expiryGroup is how many keys may share one jittered TTL, and so one command.
const expiryGroup = 64

// commandList builds the commands for a batch on a plain server. Redis's time per
// key is what limits catch-up, so it names many keys in each command. Its memory
// is reused from batch to batch.
type commandList struct {
	commands []command
	sides    []byte
	// go-redis takes arguments as interfaces. A pointer into texts fits in one; a string would be allocated.
	texts []string
}

func (l *commandList) reset(b *Batch) {
	ops := 0
	for _, cache := range b.Caches {
		ops += len(cache.Ops)
	}
	clear(l.commands)
	clear(l.texts)
	l.commands, l.sides, l.texts = l.commands[:0], l.sides[:0], slices.Grow(l.texts[:0], 2*ops)
}

func (l *commandList) text(bytes []byte) *string {
	l.texts = append(l.texts, unsafe.String(unsafe.SliceData(bytes), len(bytes)))
	return &l.texts[len(l.texts)-1]
}

func (l *commandList) add(s *Sink, cache CacheOps, hasMSETEX bool) {
	manyAtOnce := cache.Cache.Format == config.JSON && (hasMSETEX || cache.Cache.TTL == 0) && cache.Cache.RefreshAfter == 0
	for ops := range slices.Chunk(cache.Ops, luaMaxArgs/2) {
		del := append(make(command, 0, 1+2*len(ops)), "del")
		for i := range ops {
			start := len(l.sides)
			l.sides = s.appendSideKey(l.sides, ops[i].Key)
			del = append(del, l.text(l.sides[start:]))
			if ops[i].Value.JSON == nil || cache.Cache.Format != config.JSON {
				del = append(del, &ops[i].Key)
			}
		}
		l.commands = append(l.commands, del)
	}
	if !manyAtOnce {
		for _, op := range cache.Ops {
			if op.Value.Exists() {
				l.commands = append(l.commands, storeCommands(cache.Cache, op.Key, op.Value, lifetime(cache.Cache, op.Key))...)
			}
		}
		return
	}
	for ops := range slices.Chunk(cache.Ops, expiryShare(len(cache.Ops))) {
		var set command
		for i := range ops {
			if ops[i].Value.Exists() {
				if set == nil {
					set = make(command, 2, 4+2*len(ops))
				}
				set = append(set, &ops[i].Key, l.text(ops[i].Value.JSON))
			}
		}
		if set != nil {
			l.commands = append(l.commands, setMany(set, lifetime(cache.Cache, ops[0].Key)))
		}
	}
}

// expiryShare returns how many of some keys share a TTL. A few are cut finer, so that even they do not expire together.
func expiryShare(keys int) int { return min(expiryGroup, 1+keys/16) }

// setMany completes a command that has two free places, and then keys and their values.
func setMany(set command, ttl int64) command {
	if ttl == 0 {
		set[1] = "mset"
		return set[1:]
	}
	set[0], set[1] = "msetex", len(set)/2-1
	return append(set, "px", ttl)
}
