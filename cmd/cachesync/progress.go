package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/warm"
)

// plainEvery is how often progress is printed where there is no terminal.
const plainEvery = 2 * time.Second

// progress shows a warm-up: as a bar on a terminal, and as plain lines elsewhere.
type progress struct {
	out     *os.File
	process string // whose run it is
	bar     *progressbar.ProgressBar
	printed time.Time
	awaited string // the last run of another's that was mentioned
}

func newProgress(out *os.File, process string) *progress {
	p := &progress{out: out, process: process}
	if term.IsTerminal(int(out.Fd())) {
		p.bar = progressbar.NewOptions64(1, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(16),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	return p
}

func (p *progress) show(run warm.Run) {
	if run.By != p.process {
		if run.ID != p.awaited {
			fmt.Fprintf(p.out, "Waiting for the run that %s is making.\n", display.Text(run.By))
		}
		p.awaited = run.ID
		return
	}
	if run.Total == 0 {
		return
	}
	line := fmt.Sprintf("%d of ~%d keys, %.0f/s", run.Keys, run.Total, run.PerSecond())
	if left := run.Left(); left > 0 {
		line += ", " + display.Duration(left) + " left"
	}
	if p.bar != nil {
		p.bar.ChangeMax64(run.Total + 1) // a bar that has been full is not drawn again, and the total can grow
		p.bar.Describe(line)
		_ = p.bar.Set64(run.Keys)
	} else if time.Since(p.printed) >= plainEvery {
		fmt.Fprintf(p.out, "%s: %s\n", run.Cache, line)
		p.printed = time.Now()
	}
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
