package status

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/display"
)

// Print writes the report for people, with what is wrong first.
func (r *Report) Print(w io.Writer) {
	if r.PrintProblems(w); len(r.Problems) == 0 {
		fmt.Fprint(w, "All is well.\n\n")
	}
	r.PrintPositions(w)
	for _, table := range [][][]string{
		r.nodeRows(),
		r.cacheRows(),
		r.bufferRows(),
		r.auditRows(),
		r.hotKeyRows(),
		filterRows(r.Filters),
		r.warmRows(),
	} {
		printSection(w, table)
	}
}

// printSection leaves out a table that has only its headings.
func printSection(w io.Writer, rows [][]string) {
	if len(rows) > 1 {
		fmt.Fprintln(w)
		display.Table(w, rows...)
	}
}

// PrintProblems writes what is wrong, if anything is.
func (r *Report) PrintProblems(w io.Writer) {
	for _, p := range r.Problems {
		display.Advice(w, "PROBLEM", p.Problem, p.Fix)
	}
	if len(r.Problems) > 0 {
		fmt.Fprintln(w)
	}
}

// PrintPositions writes where MySQL and the capture are.
func (s *Stream) PrintPositions(w io.Writer) {
	capture := s.Capture.String()
	if s.Move != nil {
		capture = "will start at " + capture + ", as " + s.Move.Reason
	}
	display.Table(w,
		[]string{"MySQL", s.MySQL.String()},
		[]string{"Capture", capture},
		[]string{"Lag", s.Lag.String()},
		[]string{"Binlogs", s.Retention.String()})
}

// PrintPartitions writes how far each partition has been applied.
func (s *Stream) PrintPartitions(w io.Writer) {
	rows := [][]string{{"PARTITION", "APPLIED", "LAG"}}
	for _, p := range s.Partitions {
		lag := p.Lag.String()
		if p.LagRecords != nil {
			lag += ", " + display.Count(*p.LagRecords, "record")
		}
		rows = append(rows, []string{strconv.Itoa(p.Partition), where(p.Position, ""), lag})
	}
	printSection(w, rows)
}

func where(position checkpoint.Position, gtids string) string {
	switch {
	case position.File == "" && gtids == "":
		return unknown
	case position.File == "":
		return "GTIDs " + gtids
	case gtids == "":
		return position.String()
	}
	return position.String() + " (GTIDs " + gtids + ")"
}

func (p *Point) String() string {
	if p == nil {
		return unknown
	}
	return where(p.Position, p.GTID)
}

func (r *Retention) String() string {
	switch {
	case r == nil:
		return unknown
	case r.Purged:
		return "purged past the checkpoint"
	case r.Kept == 0:
		return "never purged by age"
	case r.Left == nil:
		return "kept for " + r.Kept.String()
	}
	return fmt.Sprintf("kept for %s; %s left at the checkpoint", &r.Kept, r.Left)
}

func (r *Report) nodeRows() [][]string {
	rows := [][]string{{"NODE", "VERSION", "UP", "DOING", "APPLIED", "PER SECOND", "RESYNCS"}}
	for _, n := range r.Nodes {
		rows = append(rows, []string{
			n.Name, n.Version, seconds(time.Since(n.Started)).String(), n.doing(),
			fmt.Sprint(n.Applied), fmt.Sprintf("%.0f", n.AppliedPerSecond), fmt.Sprint(n.Resyncs),
		})
	}
	return rows
}

func (n *Node) doing() string {
	var doing []string
	if n.Starting {
		doing = append(doing, "starting")
	}
	if n.Capturing {
		doing = append(doing, "capturing")
	}
	if n.Partitions > 0 {
		doing = append(doing, "applying "+display.Count(n.Partitions, "partition"))
	}
	if n.Gateway != nil {
		doing = append(doing, "gateway")
	}
	return cmp.Or(strings.Join(doing, ", "), "standing by")
}

func (r *Report) cacheRows() [][]string {
	rows := [][]string{{"CACHE", "KEY", "STATE"}}
	for _, cache := range r.Caches {
		state := string(cache.State)
		if cache.Reason != "" {
			state += ": " + strings.TrimPrefix(cache.Reason, "cache "+cache.Name+": ")
		}
		rows = append(rows, []string{cache.Name, cache.Key, state})
	}
	return rows
}

func (r *Report) auditRows() [][]string {
	rows := [][]string{{"AUDIT", "COMPARED", "MISMATCHES", "STILL WRONG", "BY"}}
	for _, n := range r.Nodes {
		for _, a := range n.Audits {
			rows = append(rows, []string{a.Cache, fmt.Sprint(a.Compared), fmt.Sprint(a.Mismatches), fmt.Sprint(a.Wrong), n.Name})
		}
	}
	return rows
}
