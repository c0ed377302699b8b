// Command chaos runs three daemons under load, breaks them and their servers at random, and checks the seven
// promises. With -soak it breaks nothing, and checks that the daemons do not grow.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/cachesync/cachesync/internal/testserver"
)

func main() {
	first := flag.Uint64("seed", 1, "the first seed")
	seeds := flag.Uint("seeds", 4, "how many seeds, each with a deployment of its own")
	faults := flag.Uint("faults", 130, "faults for each seed")
	parallel := flag.Uint("parallel", 2, "seeds that run at once")
	soakFor := flag.Duration("soak", 0, "run this long without faults instead, and watch goroutines, memory and disk")
	flag.Parse()
	if *seeds == 0 || *faults == 0 || *parallel == 0 || flag.NArg() > 0 || *soakFor != 0 && *soakFor < shortestSoak {
		fmt.Fprintf(os.Stderr, "chaos takes only flags: counts of at least 1, and a soak of at least %v\n", shortestSoak)
		os.Exit(2)
	}

	var err error
	if *soakFor > 0 {
		err = testserver.Run(func(t testserver.T) { soak(t, *first, *soakFor) })
	} else {
		err = runSeeds(*first, int(*seeds), int(*faults), int(*parallel))
	}
	testserver.ReleaseShared()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
	fmt.Println("Passed.")
}

// runSeeds runs every seed, even after one has failed.
func runSeeds(first uint64, seeds, faults, parallel int) error {
	var running errgroup.Group
	running.SetLimit(parallel)
	failures := make([]error, seeds)
	for i := range seeds {
		running.Go(func() error {
			seed := first + uint64(i)
			if err := testserver.Run(func(t testserver.T) { chaos(t, seed, faults) }); err != nil {
				failures[i] = fmt.Errorf("seed %d: %w", seed, err)
			}
			return nil
		})
	}
	_ = running.Wait() // Each seed has its own failure.
	return errors.Join(failures...)
}

// faultsPerRound is few enough that a later resync seldom repairs a stale key before it is looked for.
const faultsPerRound = 15

// chaos runs rounds of faults under load. Each ends with everything healed, and checked.
func chaos(t testserver.T, seed uint64, faults int) {
	w := newWorld(t, seed)
	for left := faults; left > 0; left -= faultsPerRound {
		stop := w.startLoad(1)
		w.inflict(min(left, faultsPerRound))
		stop()
		w.checkAtRest()
	}
	w.checkLoadAfterwards()
}
