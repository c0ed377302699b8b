package main

import "testing"

func TestOnlyASmallHeapGrowsMoreThanUsual(t *testing.T) {
	for live, want := range map[uint64]int{0: mostPercent, 8 << 20: 400, 16 << 20: 150, 20 << 20: 100, 1 << 30: 100} {
		if got := growthPercent(live); got != want {
			t.Errorf("a heap of %d MiB may grow by %d%%, want %d%%", live>>20, got, want)
		}
	}
}
