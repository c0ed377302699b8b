package gateway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/testserver"
)

func withCollections(t *testing.T) func(*config.Config, *limits) {
	return func(cfg *config.Config, _ *limits) {
		var caches string
		for _, format := range []string{"json", "list", "set", "zset"} {
			caches += fmt.Sprintf(`%s: {key: "%[1]s:{id}", format: %[1]s, depends_on: [users], query: "SELECT name, id %% 4 / 2 AS s FROM users WHERE id <= :id ORDER BY id"},`, format)
		}
		more, err := config.Parse(fmt.Appendf(nil, "{mysql: {dsn: %q}, caches: {%s}}", sharedDB(t).DSN, caches), config.UseMySQL)
		testserver.Must(t, err)
		cfg.Caches = append(cfg.Caches, more.Caches...)
	}
}

func TestCollectionsAreReadAsRedisReadsThem(t *testing.T) {
	f, ctx, random := start(t, withCollections(t)), t.Context(), rand.New(rand.NewPCG(1, 2))
	for id := 1; id <= 11; id++ {
		name, direct := fmt.Sprint("u", id), sharedRedis(t).Client
		testserver.Must(t, direct.RPush(ctx, "same:list:11", name).Err())
		testserver.Must(t, direct.SAdd(ctx, "same:set:11", name).Err())
		testserver.Must(t, direct.ZAdd(ctx, "same:zset:11", redis.Z{Member: name, Score: float64(id%4) / 2}).Err())
	}
	t.Cleanup(func() { sharedRedis(t).Client.Del(context.Background(), "same:list:11", "same:set:11", "same:zset:11") })
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	index := func() string {
		return pick("0", "1", "3", "10", "11", "-1", "-2", "-11", "-12", "9223372036854775807", "x")
	}
	score := func() string { return pick("-inf", "+inf", "0", "(0", "0.5", "(1.5", "1", "nan") }
	for _, protocol := range []int{2, 3} {
		gateway := redis.NewClient(&redis.Options{Addr: f.addr, Protocol: protocol, ReadTimeout: testserver.Patience})
		direct := redis.NewClient(&redis.Options{Addr: sharedRedis(t).Addr, Protocol: protocol, ReadTimeout: testserver.Patience})
		for range 250 {
			id, options := pick("11", "11", "11", "0"), pick("", " REV")+pick("", " withscores")
			request := pick(
				"LRANGE @list:"+id+" "+index()+" "+index(),
				"ZRANGE @zset:"+id+" "+index()+" "+index()+options,
				"ZRANGE @zset:"+id+" "+score()+" "+score()+" BYSCORE"+options+pick("", " LIMIT 1 2", " LIMIT 2 -1", " LIMIT 20 1", " LIMIT 1"),
				pick("SISMEMBER @set:"+id+pick(" u3", " U3"), "SMEMBERS @set:"+id, "EXISTS @list:"+id),
			)
			ask := func(client *redis.Client, prefix string) string {
				var args []any
				for word := range strings.FieldsSeq(strings.Replace(request, "@", prefix, 1)) {
					args = append(args, word)
				}
				reply, err := client.Do(ctx, args...).Result()
				if members, ok := reply.([]any); ok && args[0] == "SMEMBERS" {
					slices.SortFunc(members, func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
				}
				return fmt.Sprintf("%#v, refused: %t", reply, err != nil)
			}
			if got, want := ask(gateway, ""), ask(direct, "same:"); got != want {
				t.Errorf("RESP%d %s\n got %s\nwant %s", protocol, request, got, want)
			}
		}
		testserver.Must(t, errors.Join(gateway.Close(), direct.Close()))
	}
	f.dial().
		ask("GET json:1", "$…", `[{"name":"u1","s":"0.5000"}]`).
		ask("GET json:0", "$2", "[]").
		ask("GET set:1", "-WRONGTYPE…SMEMBERS").
		ask("HGETALL json:1", "-WRONGTYPE…GET").
		ask("LRANGE user:1 0 -1", "-WRONGTYPE…GET").
		ask("SMEMBERS set:01", "*0")
}
