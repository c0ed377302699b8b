package sink

import (
	"slices"
	"unsafe"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
)

// asText gives go-redis bytes as an argument. A pointer fits in an interface; a slice would be allocated.
func asText(bytes *[]byte) *string { return (*string)(unsafe.Pointer(bytes)) }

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
			set = append(set, asText(&items[i]))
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
