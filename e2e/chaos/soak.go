package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachesync/cachesync/internal/testserver"
)

const (
	// warmUp is a little longer than the buffer keeps what it has flushed.
	warmUp       = 11 * time.Minute
	shortestSoak = warmUp + 4*time.Minute
	sampleEvery  = 15 * time.Second
	soakSlower   = 4
	mebibyte     = 1 << 20
)

// gauge is something that must not grow by more than a tenth, and its slack.
type gauge struct {
	name  string
	slack float64
	read  func(testserver.T, *node) float64
}

var gauges = []gauge{
	{"goroutines", 5, metric("go_goroutines", 1)},
	{"open files", 5, metric("process_open_fds", 1)},
	{"heap goal MiB", 2, metric("go_memstats_next_gc_bytes", mebibyte)}, // it follows what is live, not when garbage was last collected
	{"resident MiB", 2, metric("process_resident_memory_bytes", mebibyte)},
	{"data_dir MiB", 2, diskUse},
}

func metric(name string, unit float64) func(testserver.T, *node) float64 {
	return func(t testserver.T, n *node) (value float64) {
		status, body := n.HTTP("/metrics")
		_, rest, _ := strings.Cut(body, "\n"+name+" ")
		if _, err := fmt.Sscan(rest, &value); err != nil || status != http.StatusOK {
			t.Fatalf("/metrics of %s lacks %s: %d %.200s", n.Listen, name, status, body)
		}
		return value / unit
	}
}

func diskUse(t testserver.T, n *node) (size float64) {
	testserver.Must(t, filepath.Walk(n.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += float64(info.Size()) / mebibyte
		} else if !errors.Is(err, fs.ErrNotExist) { // Pebble removes files as it goes.
			return err
		}
		return nil
	}))
	return size
}

// soak runs a light load without faults, and fails if a daemon grows after it has warmed up.
func soak(t testserver.T, seed uint64, length time.Duration) {
	testserver.Must(t, os.Setenv("GOGC", "100")) // the daemons' heap floor would hide a slow leak
	w := newWorld(t, seed)
	stop := w.startLoad(soakSlower)
	var warm [daemons]map[string][]float64
	for i := range warm {
		warm[i] = map[string][]float64{}
	}
	for began := time.Now(); time.Since(began) < length; {
		time.Sleep(sampleEvery)
		age := time.Since(began)
		line := age.Round(time.Second).String()
		for _, g := range gauges {
			line += "  " + g.name
			for i, n := range w.nodes {
				value := g.read(t, n)
				if line += fmt.Sprintf(" %.4g", value); age > warmUp {
					warm[i][g.name] = append(warm[i][g.name], value)
				}
			}
		}
		t.Logf("%s", line)
	}
	stop()
	w.checkLoadAfterwards()

	var growth []error
	for i, n := range w.nodes {
		for _, g := range gauges {
			if err := g.flat(warm[i][g.name]); err != nil {
				growth = append(growth, fmt.Errorf("daemon %s: %w", n.Listen, err))
			}
		}
	}
	testserver.Must(t, errors.Join(growth...))
}

// flat compares the medians of the first and last thirds, which neither a collection nor a burst moves.
func (g gauge) flat(samples []float64) error {
	third := len(samples) / 3
	median := func(some []float64) float64 { return slices.Sorted(slices.Values(some))[third/2] }
	if first, last := median(samples[:third]), median(samples[len(samples)-third:]); last > 1.1*first+g.slack {
		return fmt.Errorf("%s grew from %.4g to %.4g", g.name, first, last)
	}
	return nil
}
