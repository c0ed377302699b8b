// Command bench measures the real cachesync binary against real servers, and prints each result beside its goal.
//
// Each benchmark is a file of this package and a line in benchmarks. A comparison alternates its sides and takes
// medians, and a run counts only if Redis agrees with MySQL afterwards.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

var benchmarks = []struct {
	name, about string
	run         func(*bench)
}{
	{"catchup", "a backlog of 100-row transactions; sides: direct, kafka, invalidate", catchUpLarge},
	{"catchup-single", "a backlog of one-row transactions; side: direct", catchUpSingle},
	{"gateway", "local hits by redis-benchmark, against Redis; sides: single, pipelined", gatewayHits},
	{"sweep", "verify and resync of a million keys (10/3 of -rows), once, beside other changes; sides: verify, right, different", sweepKeys},
	{"filter", "bits per key and error rate of full filters, in memory", filterLayouts},
	{"catchup-filter", "catchup with a filter, against none; sides: bloom, cuckoo", catchUpFiltered},
	{"warm", "warm-up; sides: rate, and scale (ten times -rows) if it is named", warmUp},
	{"write", "write-behind against the same UPDATEs on durable MySQL; sides: increments, rows, alone", writeBehind},
	{"write-backlog", "recovering and draining a million writes (10/3 of -rows), once", drainWrites},
	{"lag", "from commit to Redis at 1,000 a second; sides: direct, kafka, relay", lag},
	{"library", "typed reads from Redis and from the local tier, against go-redis; sides: redis, alone, local", library},
	{"misses", "cold misses through the library, against SELECTs", coldMisses},
	{"shapes", "catch-up of other tables, formats and servers, at two sizes; sides: items, hash, cluster, 500-tables and more", shapes},
	{"huge", "one transaction of 5 million rows (50/3 of -rows), once; sides: direct, kafka", hugeTransaction},
	{"idle", "an idle daemon's CPU; sides: direct, kafka", idle},
	{"commands", "the time that each command takes beside an idle daemon, by the number of caches", commands},
	{"policies", "hit ratios of the local tier's policies", policies},
	{"copies", "each master's share of a hot key, with and without copies", hotCopies},
}

// bench is one benchmark being run. Servers started with it are stopped when it ends.
type bench struct {
	testserver.T
	options
	name    string
	results *tabwriter.Writer
}

type options struct {
	selection []string
	rows      int
	rounds    int
	duration  time.Duration
	profile   string
}

func main() {
	var o options
	flag.Func("run", "the `benchmarks` to run, such as catchup,lag/kafka (default all)", func(list string) error {
		o.selection = strings.Split(list, ",")
		return nil
	})
	flag.IntVar(&o.rows, "rows", 300_000, "rows in the table")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each side, of which the median counts")
	flag.DurationVar(&o.duration, "duration", 5*time.Second, "length of a run that is not a fixed amount of work")
	flag.StringVar(&o.profile, "profile", "", "write a CPU profile of this process, which holds the library and the baseline, to a `file`")
	flag.Usage = usage
	flag.Parse()
	if flag.NArg() > 0 || o.rows < 1 || o.rounds < 1 || o.duration < time.Second {
		usage()
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "Benchmarks:")
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "  %-16s %s\n", b.name, b.about)
	}
	fmt.Fprintln(os.Stderr, "Flags:")
	flag.PrintDefaults()
}

func run(o options) error {
	defer testserver.ReleaseShared()
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	results := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer results.Flush()
	fmt.Fprintf(results, "\nMedians of %d, on %d cores shared with the servers\n\nWORK\tMEASURED\tRESULT\tGOAL\t\n", o.rounds, runtime.NumCPU())
	err := fmt.Errorf("no benchmark is named %s; -h lists them", strings.Join(o.selection, " or "))
	for _, benchmark := range benchmarks {
		if !o.selects(benchmark.name) {
			continue
		}
		err = testserver.Run(func(t testserver.T) {
			benchmark.run(&bench{T: t, options: o, name: benchmark.name, results: results})
		})
		if err != nil {
			return fmt.Errorf("%s: %w", benchmark.name, err)
		}
	}
	return err
}

// selects reports whether -run asks for a benchmark, or for a benchmark/side.
func (o options) selects(name string) bool {
	return o.selection == nil || slices.ContainsFunc(o.selection, func(asked string) bool {
		return strings.HasPrefix(name+"/", asked+"/") || strings.HasPrefix(asked, name+"/")
	})
}
