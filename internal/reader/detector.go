package reader

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	hotWindow  = time.Second
	hotSamples = 64   // that a key just hot enough gets in a window: enough to tell it from one half as hot
	hotCounted = 8192 // keys in a window
	mostHot    = 256
	coolAfter  = 5 * time.Second // at under half the rate that made it hot
)

// detector finds the keys that are read more than so many times a second, from a
// sample of the reads. A nil one finds none.
type detector struct {
	chance    uint32  // of a read being sampled, out of MaxUint32
	scale     float64 // reads per sample
	threshold int     // samples in a window
	found     signal

	hot atomic.Pointer[map[string]*heat] // replaced, never changed

	mu      sync.Mutex
	began   time.Duration // the window
	samples map[string]*int
}

// heat is guarded by detector.mu.
type heat struct {
	perSecond float64
	lastWarm  time.Duration
}

func newDetector(perSecond int, found signal) *detector {
	threshold := min(perSecond, hotSamples)
	d := &detector{threshold: threshold, scale: float64(perSecond) / float64(threshold), found: found, samples: map[string]*int{}}
	d.chance = uint32(math.MaxUint32 / d.scale)
	d.hot.Store(&map[string]*heat{})
	return d
}

func (d *detector) isHot(key string) bool { return d != nil && (*d.hot.Load())[key] != nil }

// count notes a read. It does not wait for the lock, which is contended only at rates that leave no doubt.
func (d *detector) count(key string, now time.Duration) {
	if d != nil && rand.Uint32() <= d.chance && d.mu.TryLock() {
		d.sample(key, now)
		d.mu.Unlock()
	}
}

func (d *detector) sample(key string, now time.Duration) {
	d.turn(now)
	count := d.samples[key]
	if count == nil {
		if len(d.samples) == hotCounted { // Misra and Gries: the frequent outlast this
			maps.DeleteFunc(d.samples, func(_ string, count *int) bool { *count--; return *count == 0 })
			return
		}
		count = new(int)
		d.samples[strings.Clone(key)] = count
	}
	*count++
	if hot := *d.hot.Load(); *count == d.threshold && hot[key] == nil && len(hot) < mostHot {
		hot = maps.Clone(hot)
		hot[strings.Clone(key)] = &heat{perSecond: d.scale * float64(*count), lastWarm: now}
		d.hot.Store(&hot)
		d.found.raise()
	}
}

// turn begins a new window if it is time.
func (d *detector) turn(now time.Duration) {
	length := now - d.began
	if length < hotWindow {
		return
	}
	hot := maps.Clone(*d.hot.Load())
	maps.DeleteFunc(hot, func(key string, h *heat) bool {
		if count := d.samples[key]; count != nil && 2**count >= d.threshold {
			h.perSecond, h.lastWarm = d.scale*float64(*count)/length.Seconds(), now
		}
		return now-h.lastWarm > coolAfter
	})
	d.hot.Store(&hot)
	clear(d.samples)
	d.began = now
}

// list returns the keys that are hot.
func (d *detector) list(cache string, now time.Duration) (keys []HotKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn(now)
	for key, h := range *d.hot.Load() {
		keys = append(keys, HotKey{Cache: cache, Key: key, PerSecond: int64(h.perSecond)})
	}
	return keys
}

func sortHottestFirst(keys []HotKey) {
	slices.SortFunc(keys, func(a, b HotKey) int { return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(a.Key, b.Key)) })
}
