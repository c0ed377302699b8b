package main

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/cachesync/cachesync/internal/testserver"
)

// figures are what one run measured, by unit.
type figures map[string]float64

func (f figures) String() (text string) {
	for _, unit := range slices.Sorted(maps.Keys(f)) {
		text += fmt.Sprintf("  %.2f %s", f[unit], unit)
	}
	return text
}

// side is one of the things being compared. Servers started with run's T are stopped after that run.
type side struct {
	name string
	run  func(t testserver.T, round int) figures
}

// wants reports whether a side of this benchmark is to be run.
func (b *bench) wants(side string) bool { return b.selects(b.name + "/" + side) }

// alternate runs the sides in turn, once per round, and returns the median of each figure, by side.
func (b *bench) alternate(sides ...side) map[string]figures {
	runs := map[string]map[string][]float64{}
	for _, s := range sides {
		runs[s.name] = map[string][]float64{}
	}
	for round := range b.rounds {
		for _, s := range sides {
			debug.FreeOSMemory() // The last run's garbage is not this one's to collect.
			testserver.Must(b, testserver.Run(func(t testserver.T) {
				measured := s.run(t, round)
				b.Logf("%-28s%v", fmt.Sprintf("%s/%s #%d", b.name, s.name, round+1), measured)
				for unit, value := range measured {
					runs[s.name][unit] = append(runs[s.name][unit], value)
				}
			}))
		}
	}
	medians := map[string]figures{}
	for name, units := range runs {
		medians[name] = figures{}
		for unit, values := range units {
			medians[name][unit] = quantile(values, 0.5)
		}
	}
	return medians
}

// quantile sorts values.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1))]
}

// atLeast adds a line to the results, for a ratio that should reach its goal. measured says where it came from.
func (b *bench) atLeast(work, measured string, value, goal float64) {
	b.report(work, measured, value, fmt.Sprintf("≥ %g", goal), "×", value >= goal)
}

// atMost is atLeast for a figure that should stay within its goal.
func (b *bench) atMost(work, measured string, value, goal float64, unit string) {
	b.report(work, measured, value, fmt.Sprintf("≤ %g", goal), unit, value <= goal)
}

// note adds a line for figures that have no goal.
func (b *bench) note(work, measured string) { fmt.Fprintf(b.results, "%s\t%s\t\t\t\n", work, measured) }

func (b *bench) report(work, measured string, value float64, goal, unit string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	fmt.Fprintf(b.results, "%s\t%s\t%.2f%s\t%s%s\t%s\n", work, measured, value, unit, goal, unit, verdict)
}
