package sink

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// permission is an ACL rule, and a command that shows whether it is granted. In that, $ stands for a key.
type permission struct{ rule, trial string }

const trackingChannel = "__redis__:invalidate"

// The data types are granted by category, which holds nothing dangerous and covers commands that only newer servers have.
var (
	permissions = []permission{
		{"+@string", "get $"}, {"+@string", "set $ 0"}, {"+@string", "mget $"}, {"+@string", "mset $ 0"}, {"+@string", "msetex 1 $ 0"},
		{"+@hash", "hgetall $"}, {"+@hash", "hset $ 0 0"}, {"+@hash", "hdel $ 0"},
		{"+@sortedset", "zadd $ 0 0"}, {"+@sortedset", "zrange $ 0 0"},
		{"+@list", "rpush $ 0"}, {"+@set", "sadd $ 0"}, {"+@bitmap", "bitfield $"},
		{"+@transaction", "multi"}, {"+@transaction", "watch $"}, {"+eval", "eval 0 0"}, {"+evalsha", "evalsha 0 0"},
		{"+del", "del $"}, {"+unlink", "unlink $"}, {"+exists", "exists $"}, {"+type", "type $"}, {"+scan", "scan 0"},
		{"+pttl", "pttl $"}, {"+pexpire", "pexpire $ 0"}, {"+persist", "persist $"},
		{"+ping", "ping"}, {"+time", "time"}, {"+select", "select 0"},
	}
	localTierPermissions = []permission{
		{"+client|id", "client id"}, {"+client|tracking", "client tracking on"}, {"+subscribe &" + trackingChannel, "subscribe " + trackingChannel},
	}
	clusterPermissions = []permission{
		{"+cluster|slots", "cluster slots"}, {"+cluster|nodes", "cluster nodes"}, {"+asking", "asking"}, {"+command", "command"},
	}
)

// Needs is what a deployment uses besides its bookkeeping.
type Needs struct {
	Prefixes   []string // of its caches' keys
	LocalTiers bool
}

func (s *Sink) permissions(needs Needs) []permission {
	all := permissions
	if needs.LocalTiers {
		all = slices.Concat(all, localTierPermissions)
	}
	if s.cluster != nil {
		all = slices.Concat(all, clusterPermissions)
	}
	return all
}

// notPlain matches what an ACL pattern cannot hold, or redis-cli would need quoted.
var notPlain = regexp.MustCompile(`[^\w:./{}#@=+-].*`)

// ACL returns the rules that a user needs, and INFO for Servers. They form a
// selector, which adds to whatever the user has and conflicts with none of it.
func (s *Sink) ACL(needs Needs) string {
	rules := []string{"~" + s.bookKey() + "*"}
	for _, prefix := range needs.Prefixes {
		rules = append(rules, "~"+notPlain.ReplaceAllString(prefix, "")+"*")
	}
	for _, p := range s.permissions(needs) {
		rules = append(rules, p.rule)
	}
	return "(" + strings.Join(slices.Compact(rules), " ") + " +info)"
}

// deniedScript asks the server about each command in ARGV, which runs none of them and
// needs no administrator. It returns the numbers of those that the user may not run.
// Asking about one that the server lacks is an error, and no denial.
const deniedScript = "#!lua flags=no-writes\n" + `
local denied, i, n = {}, 1, 0
while i <= #ARGV do
  local known, allowed = pcall(redis.acl_check_cmd, unpack(ARGV, i + 1, i + ARGV[i]))
  if known and not allowed then denied[#denied + 1] = n end
  i, n = i + ARGV[i] + 1, n + 1
end
return denied
`

// Denied returns the commands, and the prefixes of keys, that the user needs and some master refuses.
func (s *Sink) Denied(ctx context.Context, needs Needs) (denied []string, err error) {
	var names []string
	var args []any
	try := func(name string, c command) { names, args = append(names, name), appendCommand(args, c) }
	for _, prefix := range append([]string{s.bookKey()}, needs.Prefixes...) {
		try("keys "+prefix+"*", command{"eval", "", 1, prefix + "0"})
	}
	for _, p := range s.permissions(needs) {
		var trial command
		for word := range strings.FieldsSeq(p.trial) {
			trial = append(trial, strings.ReplaceAll(word, "$", s.bookKey("0")))
		}
		name, _, _ := strings.Cut(p.trial, " ")
		try(strings.ToUpper(name), trial)
	}
	err = s.eachMaster(ctx, func(client *redis.Client) error {
		numbers, err := client.Eval(ctx, deniedScript, nil, args...).Int64Slice()
		for _, n := range numbers {
			if !slices.Contains(denied, names[n]) {
				denied = append(denied, names[n])
			}
		}
		return err
	})
	return denied, err
}
