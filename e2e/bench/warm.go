package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachesync/cachesync/e2e/harness"
	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	rowTime    = "µs/row"
	warmMemory = 128 // MiB
)

// warmUp times `cachesync warm` on an empty Redis, from its launch to its exit.
func warmUp(b *bench) {
	db := newItems(b)
	writeBacklog(b, db, 100)
	sides := []side{warmSide("rate", db, b.rows)}
	if b.wants("rate") {
		sides = append(sides, baselineSide(b, db))
	}
	scale := slices.Contains(b.selection, "warm/scale")
	if scale {
		large := newItems(b, "--innodb-buffer-pool-size=2G")
		eachItem(b, large, 10*b.rows, 1000, insertItems)
		sides = append(sides, warmSide("scale", large, 10*b.rows))
	}
	medians := b.alternate(sides...)
	small, large := medians["rate"], medians["scale"]
	if b.wants("rate") {
		rate, base := 1000/small[rowTime], medians["baseline"][changeRate]
		b.atLeast("Warm-up", fmt.Sprintf("%.0fk rows/s, baseline %.0fk", rate, base), rate/base, 1)
	}
	b.atMost(fmt.Sprintf("  its peak memory, %d rows", b.rows), "", small[peakMemory], warmMemory, " MiB")
	if scale {
		b.atMost("Warm-up of ten times the rows, time per row", fmt.Sprintf("%.1f µs against %.1f", large[rowTime], small[rowTime]), large[rowTime]/small[rowTime], 1.3, "×")
		b.atMost(fmt.Sprintf("  its peak memory, %d rows", 10*b.rows), "", large[peakMemory], warmMemory, " MiB")
	}
}

func warmSide(name string, db *testserver.Database, rows int) side {
	return side{name, func(t testserver.T, _ int) figures {
		e := deployItems(t, db, "invalidate", false)
		e.Start()
		e.Wait()
		command, idle, idleMySQL, began := e.Command("warm", "item"), redisCPU(t, e), cpuTime(t, db.Server.PID()), time.Now()
		testserver.Must(t, command.Start())
		peak := make(chan float64, 1)
		go func() { peak <- watchPeak(command.Process.Pid) }()
		err := command.Wait()
		took, usage := time.Since(began), command.ProcessState
		testserver.Must(t, err)

		perRow := func(seconds float64) float64 { return 1e6 * seconds / float64(rows) }
		measured := figures{
			rowTime:              perRow(took.Seconds()),
			"µs command CPU/row": perRow(cpuSeconds(usage)),
			"µs Redis CPU/row":   perRow(redisCPU(t, e) - idle),
			"µs MySQL CPU/row":   perRow((cpuTime(t, db.Server.PID()) - idleMySQL).Seconds()),
			peakMemory:           <-peak,
		}
		if c := e.Compare(); c.Right != rows || len(c.Wrong)+len(c.Orphans) > 0 {
			t.Fatalf("Redis is wrong: %v", c)
		}
		return measured
	}}
}

// watchPeak returns a process's peak memory as it was last seen before the process ended.
func watchPeak(pid int) (peak float64) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		now, err := harness.PeakMemoryOf(pid)
		if err != nil {
			return peak
		}
		peak = now
	}
}
