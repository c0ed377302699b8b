package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A daemon that keeps up has only a few MiB in use, so Go would collect twice a second at 1,000 changes a
// second. Each time delays a dozen changes, which is more than one in a hundred. A warm-up would
// spend a fifth of its CPU on it.
const (
	heapFloor    = 40 << 20
	usualPercent = 100
	mostPercent  = 800 // the runtime's own floor is 4 MiB times this
)

// keepHeapFloor lets the heap reach heapFloor between collections. A larger one is collected as usual, and GOGC overrules it.
func keepHeapFloor() {
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
}

// retune runs again after each collection.
func retune(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(growthPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}

func growthPercent(live uint64) int {
	return min(max(int(100*heapFloor/max(live, 1))-100, usualPercent), mostPercent)
}
