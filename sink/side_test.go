package sink

import (
	"reflect"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func FuzzParseValue(f *testing.F) {
	for _, value := range []schema.Value{{}, {JSON: []byte{}}, {JSON: []byte("{}")}, {Items: [][]byte{}}, {Items: [][]byte{[]byte("a"), {}}}} {
		text := string(appendValue([]byte(copyMark), value))
		if back, ok := parseValue(text, copyMark); !ok || !reflect.DeepEqual(back, value) {
			f.Fatalf("%q gave %v, want %v", text, back, value)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, ok := parseValue(text, copyMark); ok && string(appendValue([]byte(copyMark), value)) != text {
			t.Fatalf("%q was taken for %v", text, value)
		}
	})
}

func TestClaim(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx, keys := t.Context(), []string{"user:1", "user:2", "user:3"}
		view := &View{Cache: f.cache, NullTTL: leaseLife, Keep: leaseLife, Origin: "a:"}
		claim := func(view *View, won, held int) *Leases {
			t.Helper()
			leases, others, err := f.Claim(ctx, view, keys, func(int) bool { return false }, leaseLife/2)
			testserver.Must(t, err)
			if len(leases.Keys) != won || len(others) != held {
				t.Fatalf("won %v, and others hold %v; want %d and %d", leases.Keys, others, won, held)
			}
			return leases
		}
		fill := func(view *View, leases *Leases, stored int) {
			t.Helper()
			values := make([]schema.Value, len(leases.Keys))
			values[0].JSON = []byte("row")
			if n, err := f.Fill(ctx, view, leases, values); err != nil || n != stored {
				t.Fatalf("stored %d, want %d: %v", n, stored, err)
			}
		}
		age := func() {
			for _, key := range keys {
				testserver.Must(t, f.raw.PExpire(ctx, f.sideKey(key), leaseLife/2-1e6).Err())
			}
		}
		first := claim(view, 3, 0)
		age()
		testserver.Must(t, f.Renew(ctx, first))
		claim(view, 0, 3)
		age()
		second := claim(view, 3, 0)
		fill(view, first, 0)
		fill(view, second, 3)
		claim(view, 0, 0)

		behind := *view // ignores those values and markers, and the notes of others
		behind.Behind = true
		fill(&behind, claim(&behind, 3, 0), 3)
		claim(&behind, 0, 0)
		behind.Origin = "b:"
		claim(&behind, 3, 0)
	})
}
