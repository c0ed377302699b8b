package sink

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// marksLife is how long the marks of a version outlast its last run.
const marksLife = 40 * 24 * time.Hour

// ErrRunOver says that a run of a warm-up is not the cache's live one: it has ended,
// another has replaced it, or Redis has lost it.
var ErrRunOver = errors.New("the run is over")

// WarmBook is where the processes that warm a cache meet. It is one hash, with the
// latest run and the request for the next, and a hash of marks for each version.
type WarmBook struct {
	sink *Sink
	key  string
}

// WarmBook returns a cache's book.
func (s *Sink) WarmBook(cache string) WarmBook { return WarmBook{s, s.bookKey("warm", "{"+cache+"}")} }

func (b WarmBook) marksKey(version string) string { return b.key + ":" + version }

// luaBook begins each script on the book at KEYS[1]. A run is live until its coordinator's last word lapses.
const luaBook = evenIfFull + luaNow + `
local function field(name) return redis.call('HGET', KEYS[1], name) end
local id, live = field('id'), tonumber(field('lapses') or 0) > now
`

// WarmPage is what a book says. Its documents are empty if there are none.
type WarmPage struct {
	Run   string
	Live  bool
	Owed  string // the request that no run has answered yet
	Fired string // when the schedule last fired
}

var readBookScript = redis.NewScript(luaBook + `return {field('run') or '', tostring(live), field('owed') or '', field('fired') or ''}`)

// Read returns what the book says.
func (b WarmBook) Read(ctx context.Context) (WarmPage, error) {
	reply, err := b.sink.runOne(ctx, readBookScript, []string{b.key})
	if err != nil {
		return WarmPage{}, err
	}
	texts, _ := reply.StringSlice()
	return WarmPage{Run: texts[0], Live: texts[1] == "true", Owed: texts[2], Fired: texts[3]}, nil
}

// do runs a script that returns 0 for a run that is over.
func (b WarmBook) do(ctx context.Context, script *redis.Script, keys []string, args ...any) error {
	reply, err := b.sink.runOne(ctx, script, keys, args...)
	if err == nil && reply.Val() == int64(0) {
		return ErrRunOver
	}
	return err
}

// ARGV: a run's id, its record, its life, and whether it is new.
var recordScript = redis.NewScript(luaBook + `
if id ~= ARGV[1] then
  if live or ARGV[4] == '0' then return 0 end
  redis.call('HDEL', KEYS[1], 'paced')
end
redis.call('HSET', KEYS[1], 'id', ARGV[1], 'run', ARGV[2], 'lapses', now + ARGV[3])
return 1
`)

// Begin makes a run the live one for a while, unless another is.
func (b WarmBook) Begin(ctx context.Context, id string, record []byte, life time.Duration) (begun bool, err error) {
	if err = b.do(ctx, recordScript, []string{b.key}, id, record, life.Milliseconds(), true); errors.Is(err, ErrRunOver) {
		return false, nil
	}
	return err == nil, err
}

// Record replaces a run's record, and keeps it live for a while. A life of 0 ends it.
func (b WarmBook) Record(ctx context.Context, id string, record []byte, life time.Duration) error {
	return b.do(ctx, recordScript, []string{b.key}, id, record, life.Milliseconds(), false)
}

var markScript = redis.NewScript(luaBook + `
if id ~= ARGV[1] or not live then return 0 end
redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
return redis.call('PEXPIRE', KEYS[2], ARGV[4])
`)

// Mark stores a mark of the live run.
func (b WarmBook) Mark(ctx context.Context, id, version, name string, mark []byte) error {
	return b.do(ctx, markScript, []string{b.key, b.marksKey(version)}, id, name, mark, marksLife.Milliseconds())
}

// Marks returns the named marks of a version, each empty if it is not there.
func (b WarmBook) Marks(ctx context.Context, version string, names ...string) ([]string, error) {
	replies, err := b.sink.client.HMGet(ctx, b.marksKey(version), names...).Result()
	marks := make([]string, len(replies))
	for i, reply := range replies {
		marks[i], _ = reply.(string)
	}
	return marks, explain(err)
}

var paceScript = redis.NewScript(luaBook + `
local turn = math.max(now, tonumber(field('paced') or 0))
redis.call('HSET', KEYS[1], 'paced', turn + ARGV[1])
return math.ceil(turn - now)
`)

// Reserve takes the next stretch of time that no worker of the run has, and returns how far off it is.
func (b WarmBook) Reserve(ctx context.Context, stretch time.Duration) (time.Duration, error) {
	reply, err := b.sink.runOne(ctx, paceScript, []string{b.key}, strconv.FormatFloat(1000*stretch.Seconds(), 'f', 3, 64))
	if err != nil {
		return 0, err
	}
	wait, err := reply.Int64()
	return time.Duration(wait) * time.Millisecond, err
}

var oweScript = redis.NewScript(evenIfFull + `return redis.call(ARGV[1], KEYS[1], 'owed', ARGV[2])`)

// Owe asks for a run. Without replace, an earlier request that is still open stands for this one.
func (b WarmBook) Owe(ctx context.Context, request []byte, replace bool) error {
	set := "hsetnx"
	if replace {
		set = "hset"
	}
	_, err := b.sink.runOne(ctx, oweScript, []string{b.key}, set, request)
	return err
}

var fireScript = redis.NewScript(luaBook + `
if (field('fired') or '') == ARGV[1] then redis.call('HSET', KEYS[1], 'fired', ARGV[2], 'owed', ARGV[3]) end
`)

// Fire asks for a scheduled run, unless another daemon has since the book said that it last fired.
func (b WarmBook) Fire(ctx context.Context, last, now string, request []byte) error {
	_, err := b.sink.runOne(ctx, fireScript, []string{b.key}, last, now, request)
	return err
}

var answerScript = redis.NewScript(luaBook + `if field('owed') == ARGV[1] then redis.call('HDEL', KEYS[1], 'owed') end`)

// Answered withdraws a request, unless another has replaced it.
func (b WarmBook) Answered(ctx context.Context, request string) error {
	_, err := b.sink.runOne(ctx, answerScript, []string{b.key}, request)
	return err
}

// IfEmptied calls do unless every master has kept its keys since do last succeeded for a cache, in any process.
func (s *Sink) IfEmptied(ctx context.Context, cache string, do func() error) error {
	masters, err := s.masters(ctx, topologyLife)
	if err != nil {
		return err
	}
	var missing []call
	for _, anchor := range masters.anchors {
		// Reading it, unlike asking whether it exists, keeps it from being evicted as unused.
		key := s.bookKey("warmed", anchor+cache)
		if err := s.client.Get(ctx, key).Err(); errors.Is(err, redis.Nil) {
			missing = append(missing, call{[]string{key}, []any{1}})
		} else if err != nil {
			return explain(err)
		}
	}
	if missing == nil {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	_, err = s.runAll(ctx, setScript, missing)
	return err
}
