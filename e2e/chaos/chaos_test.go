package main

import (
	"testing"

	"github.com/cachesync/cachesync/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestPromisesHoldThroughOneRound(t *testing.T) { chaos(t, 1, faultsPerRound) }

func TestFlatTellsGrowthFromNoise(t *testing.T) {
	g := gauge{name: "goroutines", slack: 5}
	if err := g.flat([]float64{100, 60, 102, 100, 300, 100, 104, 250, 101}); err != nil {
		t.Errorf("bursts were taken for growth: %v", err)
	}
	if g.flat([]float64{100, 104, 108, 112, 116, 120, 124, 128, 132}) == nil {
		t.Error("steady growth was taken for flat")
	}
}
