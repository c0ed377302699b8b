package pipeline

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/schema"
	"github.com/cachesync/cachesync/sink"
)

var (
	usersTable = schema.TableName{DB: "shop", Name: "users"}
	usersShape = schema.NewShape(usersTable, []schema.Field{{Name: "id", Type: schema.Integer, Primary: true}, {Name: "email", Type: schema.Text}})
	idShape    = schema.NewShape(usersTable, usersShape.Fields[:1])
	began      = time.Unix(1000, 0)
)

func user(id int, email string) schema.Row {
	row, _ := usersShape.Parse(new(schema.Arena), fmt.Appendf(nil, `{"id":%d,"email":%s}`, id, email))
	return row
}

func onlyID(id int) schema.Row {
	row, _ := idShape.Parse(new(schema.Arena), fmt.Appendf(nil, `{"id":%d}`, id))
	return row
}

func cacheOf(name, key string, format config.Format, mode config.Mode) checkpoint.Cache {
	return checkpoint.Cache{Definition: config.Definition{Name: name, Key: key, Format: format, Mode: mode, Table: schema.TablePattern(usersTable)}}
}

var (
	byID    = cacheOf("user", "user:{id}", config.JSON, config.Rewrite)
	byEmail = cacheOf("mail", "mail:{email}", config.Hash, config.Rewrite)
	page    = cacheOf("page", "page:{id}", config.Opaque, config.Invalidate)
)

func termOf(number uint64, caches ...checkpoint.Cache) *checkpoint.Term {
	return &checkpoint.Term{Number: number, Server: "a", Began: began, Reason: "the term's reason", Caches: caches}
}

func place(term, offset uint64) checkpoint.Place {
	return checkpoint.Place{Term: term, File: 1, Offset: offset}
}

func inTerm(term *checkpoint.Term) *partition {
	return newPartition(&sink.Fence{Term: term, Progress: sink.Progress{Place: place(term.Number, 100)}})
}

// describe renders a step: key=value, -key for a delete, ~key for a delete and a reload, !cache for a cause.
func describe(s *step) string {
	var words []string
	for _, cache := range s.Caches {
		for _, op := range cache.Ops {
			switch {
			case op.Value.Exists():
				words = append(words, fmt.Sprintf("%s=%s%s", op.Key, op.Value.JSON, op.Value.Items))
			case op.Reload:
				words = append(words, "~"+op.Key)
			default:
				words = append(words, "-"+op.Key)
			}
		}
	}
	for _, cause := range s.Causes {
		words = append(words, "!"+cause.Cache.Key)
	}
	slices.Sort(words)
	return strings.ReplaceAll(strings.Join(words, " "), "[]", "")
}

func TestChangesBecomeOperations(t *testing.T) {
	ada, moved := user(1, `"a"`), user(1, `"b"`)
	for name, c := range map[string]struct {
		changes    []cdc.Change
		partitions int
		want       string
	}{
		"insert":             {changes: []cdc.Change{{Kind: cdc.Row, After: ada}}, want: `-page:1 mail:a=[id 1 email a] user:1={"id":1,"email":"a"}`},
		"changed key":        {changes: []cdc.Change{{Kind: cdc.Row, Before: ada, After: moved}}, want: `-mail:a -page:1 mail:b=[id 1 email b] user:1={"id":1,"email":"b"}`},
		"NULL has no key":    {changes: []cdc.Change{{Kind: cdc.Row, Before: ada, After: user(1, "null")}}, want: `-mail:a -page:1 user:1={"id":1,"email":null}`},
		"the last one wins":  {changes: []cdc.Change{{Kind: cdc.Row, After: ada}, {Kind: cdc.Row, Before: ada}}, want: `-mail:a -page:1 -user:1`},
		"across partitions":  {changes: []cdc.Change{{Kind: cdc.Row, Before: ada}}, partitions: 2, want: `-page:1 -user:1 ~mail:a`},
		"partial, no key":    {changes: []cdc.Change{{Kind: cdc.Partial, Before: onlyID(1), After: moved}}, want: `!mail:{email} -page:1 ~user:1`},
		"oversize":           {changes: []cdc.Change{{Kind: cdc.Oversize, After: ada}}, want: `-mail:a -page:1 -user:1`},
		"a cascade's notice": {changes: []cdc.Change{{Kind: cdc.Notice, Before: onlyID(2), Scope: &cdc.Scope{Caches: []string{"user"}}}}, want: `~user:2`},
		"resync":             {changes: []cdc.Change{{Kind: cdc.Resync, Scope: &cdc.Scope{Caches: []string{"page"}}}}, want: `!page:{id}`},
		"a gap":              {changes: []cdc.Change{{Kind: cdc.Mark, Mark: new(checkpoint.Checkpoint), Follows: place(1, 101)}}, want: `!mail:{email} !page:{id} !user:{id}`},
	} {
		t.Run(name, func(t *testing.T) {
			term := termOf(1, byID, byEmail, page)
			term.Partitions = c.partitions
			p := inTerm(term)
			for i, change := range c.changes {
				change.Place = place(1, uint64(200+i))
				p.add(&change)
			}
			if got := describe(p.take()); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestEnteringATerm(t *testing.T) {
	renamed := cacheOf("user", "u:{id}", config.JSON, config.Rewrite)
	longerTTL := byID
	longerTTL.TTL = time.Hour
	failedOver, first := termOf(2, byID, page), termOf(2, byID, page)
	failedOver.Server = "b"
	first.First, first.Start.Follows = true, checkpoint.Place{Term: 2}

	for name, c := range map[string]struct {
		old, term *checkpoint.Term
		follows   checkpoint.Place
		want      string
	}{
		"first start":      {nil, first, first.Start.Follows, "!user:{id}"},
		"lost fence":       {nil, first, place(2, 50), "!page:{id} !user:{id}"},
		"only a TTL":       {termOf(1, byID, page), termOf(2, longerTTL, page), place(1, 100), ""},
		"caches added":     {termOf(1, byID), termOf(2, byID, byEmail, page), place(1, 100), "!mail:{email}"},
		"caches removed":   {termOf(1, byID, byEmail, page), termOf(2, byID), place(1, 100), "!mail:{email}"},
		"another key":      {termOf(1, byID), termOf(2, renamed), place(1, 100), "!u:{id} !user:{id}"},
		"a gap":            {termOf(1, byID, page), termOf(2, byID, page), checkpoint.Place{Term: 2}, "!page:{id} !user:{id}"},
		"its end was lost": {termOf(1, byID, page), termOf(2, byID, page), place(1, 101), "!page:{id} !user:{id}"},
		"failover":         {termOf(1, byID, page), failedOver, place(1, 100), "!user:{id}"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPartition(nil)
			if c.old != nil {
				p = inTerm(c.old)
			}
			mark := cdc.Change{Kind: cdc.Mark, Mark: new(checkpoint.Checkpoint), Place: place(2, 100), Follows: c.follows}
			p.enter(c.term, &mark, time.Time{})
			p.add(&mark)
			if got := describe(p.take()); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestANewTermOnlyDeletesUntilItIsPastItsReplay(t *testing.T) {
	p, offset := inTerm(termOf(1, byID)), uint64(0)
	p.enter(termOf(2, byID), &cdc.Change{}, time.Time{})
	for _, c := range []struct {
		markedAt time.Time
		want     string
	}{{began.Add(-time.Second), "~user:1"}, {began, `user:1={"id":1,"email":"a"}`}, {time.Time{}, `user:1={"id":1,"email":"a"}`}} {
		offset += 2
		p.add(&cdc.Change{Kind: cdc.Mark, Place: place(2, offset), Mark: &checkpoint.Checkpoint{Time: c.markedAt}})
		p.add(&cdc.Change{Kind: cdc.Row, Place: place(2, offset+1), After: user(1, `"a"`)})
		if got := describe(p.take()); got != c.want {
			t.Errorf("after a mark of %v: got %s, want %s", c.markedAt, got, c.want)
		}
	}
}

// Whatever is sent twice, and wherever batches are cut, the keys end as the table does and never go back.
func TestDuplicatesAndBatchSizesChangeNothing(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		table, want := map[int]schema.Row{}, map[string]string{}
		var stream []cdc.Change
		for version := range 200 {
			id := random.IntN(8)
			c := cdc.Change{Kind: cdc.Row, Place: place(1, uint64(101+version)), Before: table[id]}
			key := fmt.Sprint("user:", id)
			if delete(want, key); !c.Before.Exists() || random.IntN(4) > 0 {
				c.After = user(id, fmt.Sprintf(`"%03d"`, version))
				want[key] = string(c.After.JSON)
			}
			table[id], stream = c.After, append(stream, c)
		}
		p, got, newest := inTerm(termOf(1, byID)), map[string]string{}, map[string]string{}
		for i := 0; i < len(stream); i++ {
			if !p.isReplay(&stream[i]) {
				p.add(&stream[i])
			}
			if random.IntN(20) == 0 {
				i = max(-1, i-random.IntN(15))
			}
			if !p.dirty || i < len(stream)-1 && random.IntN(int(seed)+1) > 0 {
				continue
			}
			for _, op := range p.take().Caches[0].Ops {
				if delete(got, op.Key); op.Value.Exists() {
					if got[op.Key] = string(op.Value.JSON); got[op.Key] <= newest[op.Key] {
						t.Fatalf("seed %d: %s went from %s back to %s", seed, op.Key, newest[op.Key], got[op.Key])
					}
					newest[op.Key] = got[op.Key]
				}
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
