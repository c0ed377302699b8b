package sink

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
	"github.com/cachesync/cachesync/schema"
)

func TestALargeFillKeepsToItsLeases(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		keys := make([]string, 200)
		for i := range keys {
			keys[i] = fmt.Sprint("user:", i)
		}
		values := slices.Repeat([]schema.Value{{JSON: []byte("old")}}, len(keys))
		values[150] = schema.Value{}
		w, _ := f.writer()
		leases, err := f.Lease(ctx, "user", keys)
		testserver.Must(t, err)
		if second, err := f.Lease(ctx, "user", append(keys[:100:100], "user:free")); err != nil || !slices.Equal(second.Keys, []string{"user:free"}) {
			t.Fatalf("a second loader won %v, %v", second, err)
		}
		f.apply(w, f.batch(1, "new", "user:70"))

		stored, err := f.Fill(ctx, &View{Cache: f.cache, NullTTL: time.Hour}, leases, values)
		if err != nil || stored != 199 {
			t.Errorf("stored %d, %v", stored, err)
		}
		f.want("user:70", "new")
		f.want(f.sideKey("user:150"), noRowMark)
		for _, key := range []string{"user:0", "user:69", "user:71", "user:199"} {
			f.want(key, "old")
			if ttl := f.raw.TTL(ctx, key).Val(); ttl < 45*time.Minute || ttl > time.Hour || f.raw.Exists(ctx, f.sideKey(key)).Val() != 0 {
				t.Errorf("%s has a TTL of %s, or still its lease", key, ttl)
			}
		}
		if absent, err := f.Absent(ctx, keys); err != nil || !slices.Equal(absent, []string{"user:150"}) {
			t.Errorf("absent: %v, %v", absent, err)
		}
	})
}
