package sink

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

func TestANarrowCauseCoversThoseThatItReplaces(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx, fingerprint := t.Context(), f.cache.Fingerprint()
		w, _ := f.writer()
		raise := func(want string, causes ...Patterns) *State {
			t.Helper()
			b := f.batch(uint64(w.stamp), "")
			for _, only := range causes {
				b.Causes = append(b.Causes, Cause{Cache: f.term.Caches[0], Only: only})
			}
			_, err := w.Apply(ctx, b)
			testserver.Must(t, err)
			state, err := f.State(ctx)
			testserver.Must(t, err)
			if got := fmt.Sprint(slices.Sorted(maps.Keys(state.Causes()[fingerprint].Only))); got != want {
				t.Fatalf("to be swept: %s, want %s", got, want)
			}
			return state
		}
		raise("[a*]", Patterns{"a*": 0})
		raise("[a* b* c*]", Patterns{"b*": 0}, Patterns{"c*": 0})
		raise("[* d*]", nil, Patterns{"d*": 0})
		raise("[*]", nil)

		pass, err := f.OpenPass(ctx)
		testserver.Must(t, err)
		defer pass.Close()
		begun := raise("[* e*]", Patterns{"e*": 0})
		raise("[* e* f*]", Patterns{"f*": 0})
		testserver.Must(t, pass.Swept(ctx, begun, []string{fingerprint}))
		raise("[f* g*]", Patterns{"g*": 0})

		many := Patterns{}
		for i := range MaxPatterns {
			many[fmt.Sprint(i)] = 0
		}
		raise("[*]", many)
	})
}
