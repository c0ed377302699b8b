package reader

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/schema"
)

// The read path as a whole is tested against real servers in package cache.

func TestTrustEndsWithTheBoundOrTheLook(t *testing.T) {
	mysql := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC) // nowhere near this machine's clock
	const s = time.Second
	for _, c := range []struct {
		name                  string
		look, mark, staleness time.Duration // since the clock was read
		want                  time.Duration
	}{
		{"a fresh stream", 0, 0, 30 * s, lookLife},
		{"a lagging stream", 0, -29 * s, 30 * s, s - 3*s/clockDrift},
		{"a dead stream", 10 * s, -60 * s, 30 * s, -30*s - 13*s/clockDrift},
		{"a clock that was read long ago", 59_997 * s, 59_996 * s, 30 * s, 59_996 * s},
		{"no bound", 10 * s, -time.Hour, 0, 10*s + lookLife},
	} {
		l := &look{at: c.look, clock: &clock{Sample: source.Sample{Time: mysql}}}
		if got := trustedUntil(l, mysql.Add(c.mark), c.staleness); got != c.want {
			t.Errorf("%s is trusted until %v, want %v", c.name, got, c.want)
		}
		if got := trustedUntil(l, time.Time{}, c.staleness); got != longAgo {
			t.Errorf("a cache that was never right is trusted until %v", got)
		}
	}
}

func TestAHotKeyIsFoundInACrowdAndCools(t *testing.T) {
	d := newDetector(1000, newSignal())
	var now time.Duration
	second := func(hot int) {
		const reads = 200_000 // of more keys than are counted
		for i := range reads {
			now += time.Second / reads
			key := strconv.Itoa(i)
			if i%(reads/hot) == 0 {
				key = "hot"
			} else if i%1000 == 1 {
				key = "warm"
			}
			d.count(key, now)
		}
	}
	second(4000)
	second(4000)
	if keys := d.list("c", now); len(keys) != 1 || keys[0].Key != "hot" || keys[0].PerSecond < 2000 || keys[0].PerSecond > 8000 || !d.isHot("hot") {
		t.Fatalf("hot: %v", keys)
	}
	for range coolAfter/time.Second + 2 {
		second(10)
	}
	if keys := d.list("c", now); len(keys) > 0 {
		t.Fatalf("still hot: %v", keys)
	}
}

var shape = schema.NewShape(schema.TableName{}, []schema.Field{
	{Name: "id", Type: schema.Integer}, {Name: `"name"`, Type: schema.Text}, {Name: "extra", Type: schema.JSON}, {Name: "price", Type: schema.Decimal},
})

func TestFormatsConvertBothWays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quoted := rapid.Map(rapid.String(), func(s string) string { return string(schema.AppendString(nil, []byte(s))) })
		column := func(values ...*rapid.Generator[string]) string {
			return rapid.OneOf(append(values, rapid.Just("null"))...).Draw(t, "column")
		}
		number := rapid.Map(rapid.Int(), strconv.Itoa)
		object := []byte(`{"id":` + column(number) + `,"\"name\"":` + column(quoted) +
			`,"extra":` + column(number, quoted, rapid.Just(`{"a":[null]}`)) + `,"price":` + column(rapid.Just(`"1.50"`)) + "}")
		var arena schema.Arena
		row, _ := shape.Parse(&arena, object)
		pairs, fits := pairsOf(shape, object)
		if want := row.Pairs(&arena, []int{0, 1, 2, 3}); !fits || !slices.EqualFunc(pairs, want, bytes.Equal) {
			t.Fatalf("%s gave %q, want %q", object, pairs, want)
		}
		shuffled := slices.Concat(rapid.Permutation(slices.Collect(slices.Chunk(pairs, 2))).Draw(t, "order")...)
		if back, fits := objectOf(shape, shuffled); !fits || !reflect.DeepEqual(back, object) {
			t.Fatalf("%q gave %s, want %s", shuffled, back, object)
		}
	})
}

func TestAHashThatDoesNotFitIsStillJSON(t *testing.T) {
	for _, pairs := range [][][]byte{{[]byte("id"), []byte(`1,"admin":true`)}, {[]byte("new"), []byte("1")}} {
		object, fits := objectOf(shape, pairs)
		var row map[string]any
		if err := json.Unmarshal(object, &row); fits || err != nil || row[string(pairs[0])] != string(pairs[1]) {
			t.Errorf("%q gave %s, %v, %v", pairs, object, fits, err)
		}
	}
}
