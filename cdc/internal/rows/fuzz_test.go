package rows

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachesync/cachesync/schema"
)

func wantJSON(t *testing.T, text []byte) {
	t.Helper()
	if !json.Valid(text) || !utf8.Valid(text) {
		t.Fatalf("not JSON: %q", text)
	}
}

// sampleEvents returns inserts and updates of a small table for each type.
func (f *fixture) sampleEvents() []event {
	var events []event
	for _, c := range literalsFor(f.Server) {
		insert := f.createLiterals([]literals{c})
		events = append(events, f.events(insert+"; UPDATE t SET id = id - 9; DROP TABLE t")...)
	}
	return events
}

// decodeAnything checks that any bytes give an error or JSON.
func decodeAnything(t *testing.T, arena *schema.Arena, e event, mariaDB bool) {
	table, err := NewTable(e.tableMap, mariaDB, nil, everything, everything)
	if err != nil {
		return
	}
	pairs, _ := table.Decode(arena, e.kind, e.body, nil)
	for _, pair := range pairs {
		for _, row := range []schema.Row{pair.Before, pair.After} {
			if row.Exists() {
				wantJSON(t, row.JSON)
			}
		}
	}
}

func TestMutatedEventsGiveAnErrorOrJSON(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 0))
	var arena schema.Arena
	for _, e := range f.sampleEvents() {
		for range 100 {
			mutant := event{slices.Clone(e.tableMap), e.kind, slices.Clone(e.body)}
			for range 1 + random.IntN(2) {
				part := [][]byte{mutant.tableMap, mutant.body}[random.IntN(2)]
				part[random.IntN(len(part))] = byte(random.IntN(256) >> random.IntN(8))
			}
			decodeAnything(t, &arena, mutant, f.Server.MariaDB)
		}
	}
}

func FuzzDecode(f *testing.F) {
	seeds := newFixture(f)
	for _, e := range seeds.sampleEvents() {
		f.Add(e.tableMap, seeds.Server.MariaDB, byte(e.kind), e.body)
	}
	var arena schema.Arena
	f.Fuzz(func(t *testing.T, tableMap []byte, mariaDB bool, kind byte, body []byte) {
		decodeAnything(t, &arena, event{tableMap, replication.EventType(kind), body}, mariaDB)
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte("\x00\x02\x00\x1b\x00\x12\x00\x01\x00\x13\x00\x01\x00\x05\x07\x00\x0c\x14\x00ab\x02hi"))
	f.Add([]byte("\x03\x02\x00\x00\x00\x1a\x00\x00\x00\x07\xff\xff\xff\xff\x0b\x12\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0\x3f"))
	f.Add([]byte("\x0f\xf6\x04\x03\x02\x81\x32"))
	f.Add([]byte("\x0f\x0c\x08\x00\x00\x00\x05\x31\x04\xbb\x19"))
	f.Fuzz(func(t *testing.T, document []byte) {
		if text, ok := renderJSON(nil, document); ok {
			wantJSON(t, text)
		}
	})
}

func TestJSONWithOverlappingOffsetsIsRefused(t *testing.T) {
	var doubling []byte // each array holds the next one twice
	for range 60 {
		doubling = append(doubling, 2, 0, 0, 0, jsonSmallArray, 10, 0, jsonSmallArray, 10, 0)
	}
	for name, document := range map[string][]byte{
		"doubling": append(append([]byte{jsonSmallArray}, doubling...), 0, 0, 4, 0),
		"circular": append([]byte{jsonSmallArray, 1, 0, 7, 0, jsonSmallArray, 0, 0}, make([]byte, 1<<20)...),
	} {
		if text, ok := renderJSON(nil, document); ok || len(text) > 2*maxJSONGrowth*len(doubling) {
			t.Errorf("%s: rendered %d bytes, ok %t", name, len(text), ok)
		}
	}
}
