package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/cachesync/cachesync/internal/local"
	"github.com/cachesync/cachesync/schema"
)

const (
	traceReads = 1_000_000
	traceKeys  = 100_000
	tierKeys   = 5_000
)

// policies replays traces on a local tier that has room for a twentieth of the keys.
func policies(b *bench) {
	popular := zipf(traceKeys, 0.9)
	for _, trace := range []struct {
		name string
		key  func(r *rand.Rand, read int) int
	}{
		{"skewed", func(r *rand.Rand, _ int) int { return popular(r) }},
		{"scanning", func(r *rand.Rand, read int) int { // every other read is of a key that never comes again
			if read%2 == 0 {
				return traceKeys + read
			}
			return popular(r)
		}},
		{"shifting", func(r *rand.Rand, read int) int { return popular(r) + read/25_000*traceKeys }}, // all at once, 40 times
		{"recent", func(r *rand.Rand, read int) int { return traceKeys + read/10 - popular(r)/10 }},  // the newest rows are read most
	} {
		var ratios []string
		for _, policy := range []string{"tinylfu", "lru", "lfu", "arc"} {
			ratios = append(ratios, fmt.Sprintf("%s %.1f%%", policy, 100*hitRatio(policy, trace.key)))
		}
		fmt.Fprintf(b.results, "Local hit ratio, %s\t%s\t\t\t\n", trace.name, strings.Join(ratios, ", "))
	}
}

// zipf returns a draw from 0 to n-1, in which i has the weight 1/(i+1)^skew. The library's takes no skew below 1.
func zipf(n int, skew float64) func(*rand.Rand) int {
	sums, total := make([]float64, n), 0.0
	for i := range sums {
		total += math.Pow(float64(i+1), -skew)
		sums[i] = total
	}
	return func(r *rand.Rand) int {
		i, _ := slices.BinarySearch(sums, r.Float64()*total)
		return i
	}
}

func hitRatio(policy string, next func(r *rand.Rand, read int) int) float64 {
	value := schema.Value{JSON: make([]byte, 200)}
	tier := local.New(policy, tierKeys*local.Size("100000", value))
	tier.Open()
	r, hits := rand.New(rand.NewPCG(1, 2)), 0
	for read := range traceReads {
		if key := strconv.Itoa(next(r, read)); tier.Get(key) != nil {
			hits++
		} else if reservation, ok := tier.Reserve(key); ok {
			reservation.Put(key, &local.Entry{Value: value})
		}
	}
	return float64(hits) / traceReads
}
