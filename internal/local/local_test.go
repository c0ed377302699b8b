package local

import (
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachesync/cachesync/schema"
)

var policies = []string{"tinylfu", "lru", "lfu", "arc"}

func entry(size int) *Entry { return &Entry{Value: schema.Value{JSON: make([]byte, size)}} }

func put(tier *Tier, key string, e *Entry) {
	reservation, _ := tier.Reserve(key)
	reservation.Put(key, e)
}

func TestAReservationIsVoidedByWhatOvertakesIt(t *testing.T) {
	for name, overtake := range map[string]func(*Tier){
		"a change": func(tier *Tier) { tier.Drop("a") },
		"a gap":    func(tier *Tier) { tier.Close(); tier.Open() },
	} {
		tier := New("tinylfu", 1<<20)
		if _, ok := tier.Reserve("a"); ok {
			t.Fatal("a closed tier gave a reservation")
		}
		tier.Open()
		reservation, _ := tier.Reserve("a")
		overtake(tier)
		if reservation.Put("a", entry(1)); tier.Get("a") != nil {
			t.Errorf("after %s, the old value was put", name)
		}
		if put(tier, "a", entry(1)); tier.Get("a") == nil {
			t.Errorf("after %s, a new value was not put", name)
		}
	}
}

func TestEveryPolicyKeepsTheLatestEntriesWithinItsSize(t *testing.T) {
	const size = 8000
	for _, policy := range policies {
		t.Run(policy, rapid.MakeCheck(func(t *rapid.T) {
			tier, latest := New(policy, size), map[string]*Entry{}
			tier.Open()
			key := rapid.Map(rapid.IntRange(0, 30), strconv.Itoa)
			for range 200 {
				switch key := key.Draw(t, "key"); rapid.IntRange(0, 5).Draw(t, "step") {
				case 0:
					tier.Drop(key)
					delete(latest, key)
				case 1, 2:
					latest[key] = entry(rapid.IntRange(0, size).Draw(t, "size") / rapid.IntRange(1, 40).Draw(t, "divisor"))
					put(tier, key, latest[key])
				default:
					if got := tier.Get(key); got != nil && got != latest[key] {
						t.Fatalf("key %s has an old entry", key)
					}
				}
			}
			var held int64
			for key, e := range latest {
				if tier.Get(key) == e {
					held += e.size()
				}
			}
			if held != tier.Bytes() || held > size {
				t.Fatalf("it holds %d bytes, and counts %d", held, tier.Bytes())
			}
		}))
	}
}

func TestOnlyLRULosesFavouritesToAScan(t *testing.T) {
	for _, policy := range policies {
		tier := New(policy, 200*Size("000", entry(0).Value))
		tier.Open()
		read := func(first, count int) (hits int) {
			for i := range count {
				if key := fmt.Sprintf("%03d", first+i); tier.Get(key) != nil {
					hits++
				} else {
					put(tier, key, entry(0))
				}
			}
			return hits
		}
		read(800, 200)
		for range 8 {
			read(0, 50)
		}
		read(100, 400)
		if kept := read(0, 50); (policy == "lru") != (kept < 40) {
			t.Errorf("%s kept %d of 50 favourites", policy, kept)
		}
		for range 100 { // and in time, every policy takes to new ones
			read(500, 180)
		}
		if kept := read(500, 180); kept < 160 {
			t.Errorf("%s holds %d of 180 new favourites", policy, kept)
		}
	}
}
