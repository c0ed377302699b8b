package pipeline

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/filters"
	"github.com/cachesync/cachesync/schema"
)

func filteredTerm(kind string) *checkpoint.Term {
	return &checkpoint.Term{Number: 1, Caches: []checkpoint.Cache{{Definition: config.Definition{
		Name: "email", Table: schema.TablePattern(usersTable), Key: "email:{email}",
		Format: config.JSON, Filter: &config.Filter{Kind: kind},
	}}}}
}

func emailRow(email string) (row schema.Row) {
	if email != "" {
		row, _ = usersShape.Parse(new(schema.Arena), fmt.Appendf(nil, `{"id":1,"email":%q}`, email))
	}
	return row
}

func TestOnlyACertainChangeRemovesFromAFilter(t *testing.T) {
	for _, c := range []struct {
		filter        string
		kind          cdc.Kind
		replay        bool
		before, after string
		want          string
	}{
		{"cuckoo", cdc.Row, false, "a", "b", "-a+b"},
		{"cuckoo", cdc.Row, false, "a", "", "-a"},
		{"cuckoo", cdc.Row, false, "a", "a", ""},
		{"cuckoo", cdc.Row, true, "a", "b", "+b"},
		{"cuckoo", cdc.Notice, false, "a", "b", "+b"},
		{"cuckoo", cdc.Partial, false, "a", "b", "+b"},
		{"cuckoo", cdc.Oversize, false, "a", "b", "+b"},
		{"bloom", cdc.Row, false, "a", "b", "+b"},
	} {
		p := NewPlanner(filteredTerm(c.filter))
		p.Add(&cdc.Change{Kind: c.kind, Place: checkpoint.Place{Term: 1}, Before: emailRow(c.before), After: emailRow(c.after)}, c.replay)
		names, got := map[filters.Hash]string{filters.HashOf("email:a"): "a", filters.HashOf("email:b"): "b"}, ""
		for _, m := range p.takeMoves() {
			got += map[bool]string{true: "+", false: "-"}[m.left == checkpoint.Place{}] + names[m.hash]
		}
		if got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestACauseBringsNoKeysOnlyIfNoneInItsBatchDoes(t *testing.T) {
	for _, noNewKeys := range [][2]bool{{true, true}, {true, false}, {false, true}} {
		p := NewPlanner(filteredTerm("bloom"))
		for _, no := range noNewKeys {
			p.Add(&cdc.Change{Kind: cdc.Resync, Scope: &cdc.Scope{Caches: []string{"email"}, NoNewKeys: no}}, false)
		}
		if got := p.TakeCauses()[0].noNewKeys; got != (noNewKeys[0] && noNewKeys[1]) {
			t.Errorf("%v gives %v", noNewKeys, got)
		}
	}
}

// Transactions delete and insert a few keys, or pass them from row to row. Partitions apply them in any order and in
// any batches. Whatever has existed ever since the slowest partition's mark must be in the filter at every step.
func TestDeparturesNeverLeaveARowWithoutAFingerprint(t *testing.T) {
	const keys, transactions = 3, 12
	cache := &filteredTerm("cuckoo").Caches[0]
	at := func(transaction int) checkpoint.Place { return checkpoint.Place{Term: 1, Offset: uint64(transaction)} }
	rapid.Check(t, func(t *rapid.T) {
		type entry struct {
			move keyMove
			mark int // if there is no move
		}
		var logs [2][]entry
		var exists [transactions + 1][keys]bool // before each transaction
		var home [keys]int
		for n := range transactions {
			key := rapid.IntRange(0, keys-1).Draw(t, "key")
			exists[n+1] = exists[n]
			if exists[n][key] {
				left := at(n)
				left.Ordinal = 1
				logs[home[key]] = append(logs[home[key]], entry{move: keyMove{cache, filters.Hash(key), left}})
			}
			if exists[n+1][key] = rapid.Bool().Draw(t, "insert"); exists[n+1][key] {
				home[key] = rapid.IntRange(0, 1).Draw(t, "partition")
				logs[home[key]] = append(logs[home[key]], entry{move: keyMove{cache: cache, hash: filters.Hash(key)}})
			}
			for p := range logs {
				logs[p] = append(logs[p], entry{mark: n + 1})
			}
		}

		var workers [2]departures
		var marks [2]int
		var held [keys]int
		step := func(p, entries int) {
			var moves []keyMove
			settled := min(marks[0], marks[1])
			for ; entries > 0 && len(logs[p]) > 0; entries, logs[p] = entries-1, logs[p][1:] {
				if e := logs[p][0]; e.mark > 0 {
					marks[p] = e.mark
				} else {
					moves = append(moves, e.move)
				}
			}
			for _, ops := range workers[p].feed(moves, checkpoint.Place{}, at(settled)) {
				for _, add := range ops.Adds {
					if add.Left == (checkpoint.Place{}) {
						held[add.Hash]++
					}
				}
				for _, removal := range ops.Removes {
					held[removal.Hash]--
				}
			}
			for key, present := range exists[min(marks[0], marks[1])] {
				if present && held[key] < 1 || held[key] < 0 {
					t.Fatalf("at marks %v key %d has %d fingerprints", marks, key, held[key])
				}
			}
		}
		for len(logs[0])+len(logs[1]) > 0 {
			p := rapid.IntRange(0, 1).Draw(t, "partition")
			if len(logs[p]) == 0 {
				p = 1 - p
			}
			step(p, rapid.IntRange(1, 5).Draw(t, "batch"))
		}
		step(0, 0)
		step(1, 0)
		for key, present := range exists[transactions] {
			if held[key] > 1 || !present && held[key] > 0 {
				t.Fatalf("in the end key %d has %d fingerprints", key, held[key])
			}
		}
	})
}

func TestWhatAMasterMayHaveAppliedIsNotRemovedAgain(t *testing.T) {
	cache, place := &filteredTerm("cuckoo").Caches[0], checkpoint.Place{Term: 1, Offset: 5}
	if ops := new(departures).feed([]keyMove{{cache, 1, place}}, place, checkpoint.Place{Term: 2}); ops != nil {
		t.Errorf("got %+v", ops)
	}
}
