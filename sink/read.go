package sink

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachesync/cachesync/schema"
)

// Lookup is one key's part in a Read.
type Lookup struct {
	View  *View
	Key   string
	Copy  int  // the hot copy to read, from 1; 0 for the key itself
	Timed bool // Fresh is wanted

	Found   bool
	Value   schema.Value // zero for "no such row". Its memory must not be changed
	Fetched bool         // it came from an application's loader, and is no row
	Due     bool         // it is older than refresh_after
	Denied  bool         // by the view's filter, which may not have heard of a new row yet

	// Fresh is how long it is until the value expires or is due, or 0 if it never does.
	Fresh time.Duration

	noted bool
	probe probe
	side  string
	// The replies. A string is at index at, or at+1, of the batch's MGET if there is one.
	at                             int
	value, held, valueTTL, sideTTL *redis.Cmd
}

// Read looks keys up, with their side keys, in one round trip.
func (s *Sink) Read(ctx context.Context, lookups []*Lookup) error {
	// Redis's cost is mostly per command, so on a plain server one MGET reads every string.
	mget := append(make([]any, 0, 1+2*len(lookups)), "mget")
	var commands []redis.Cmder
	queue := func(args ...any) *redis.Cmd {
		c := redis.NewCmd(ctx, args...)
		commands = append(commands, c)
		return c
	}
	for _, l := range lookups {
		if l.Copy > 0 && s.cluster != nil {
			l.held = queue("get", s.copyKey(l.View.Cache, l.Key, l.Copy))
			continue
		}
		l.Copy, l.side, l.at = 0, s.sideKey(l.Key), len(mget)-1
		if s.cluster == nil {
			mget = append(mget, &l.side)
		} else { // MGET would wait for a slot that is being moved
			l.held = queue("get", &l.side)
		}
		if l.View.Filter != nil {
			l.probe = s.newProbe(ctx, l.View.Filter, l.Key)
			commands = append(commands, l.probe.block)
		}
		switch format := l.View.Cache.Format; {
		case l.View.Behind:
			continue
		case s.cluster == nil && redisType(format) == "string":
			mget = append(mget, &l.Key)
		default:
			l.value = queue(readCommand(format, l.Key)...)
		}
		if l.Timed || l.View.Cache.RefreshAfter > 0 {
			l.valueTTL = queue("pttl", &l.Key)
			if l.Timed || l.View.Fetching {
				l.sideTTL = queue("pttl", &l.side)
			}
		}
	}
	var all *redis.Cmd
	if s.cluster == nil {
		all = queue(mget...)
	}
	if err := s.send(ctx, commands); err != nil {
		return err
	}
	var texts []any
	if all != nil {
		texts, _ = all.Slice()
	}
	var missedCopies []*Lookup
	for _, l := range lookups {
		if l.Copy == 0 {
			l.settle(texts)
			l.Denied = l.probe.denies()
		} else if !l.settleCopy() {
			missedCopies = append(missedCopies, l)
		}
	}
	return s.fillCopies(ctx, missedCopies)
}

// send runs commands that read. A key of the wrong type counts as absent, so a fill replaces it.
func (s *Sink) send(ctx context.Context, commands []redis.Cmder) error {
	switch {
	case len(commands) == 1 && s.single != nil:
		s.held.process(ctx, s.single, commands[0])
	case len(commands) == 1:
		_ = s.client.Process(ctx, commands[0])
	default:
		pipe := s.client.Pipeline()
		_ = pipe.BatchProcess(ctx, commands...)
		_, _ = pipe.Exec(ctx)
	}
	for _, c := range commands { // each holds its own error
		if err := c.Err(); err != nil && !errors.Is(err, redis.Nil) && !isWrongType(err) {
			return explain(err)
		}
	}
	return nil
}

func (l *Lookup) settle(texts []any) {
	reply := func(own *redis.Cmd, at int) any {
		if own != nil {
			return own.Val()
		}
		return texts[at]
	}
	if !l.View.Behind {
		if l.Value = valueOf(reply(l.value, l.at+1)); l.Value.Exists() {
			l.Found = true
			l.age(l.valueTTL, true)
			return
		}
	}
	switch held, _ := reply(l.held, l.at).(string); {
	case strings.HasPrefix(held, noRowMark):
		l.Found = !l.View.Behind
		l.age(l.sideTTL, false)
	case held != "" && strings.Contains(l.View.marks(), held[:1]):
		l.Value, l.Found = parseValue(held[1:], l.View.Origin)
		l.noted, l.Fetched = true, held[:1] != keptMark
		l.age(l.sideTTL, l.Found && l.Value.Exists() && held[:1] == fetchedMark)
	}
}

// age works out Fresh and Due from the reply to PTTL, if it was asked.
func (l *Lookup) age(pttl *redis.Cmd, refreshed bool) {
	if pttl == nil {
		return
	}
	left, _ := pttl.Int64()
	if left == -1 {
		return
	}
	if due := refreshBelow(l.View.Cache, l.Key); refreshed && due > 0 && left > provisionalBelow(l.View.Cache) {
		l.Due, left = left < due, left-due
	}
	l.Fresh = max(1, time.Duration(left)*time.Millisecond)
}
