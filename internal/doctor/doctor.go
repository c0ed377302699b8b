// Package doctor checks a deployment's servers and caches, and says how to fix what it finds. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // cachesync, or a cache, does not work until it is fixed
	Warning Severity = "warning" // it works, at a cost or a risk
	Note    Severity = "note"
)

var worstFirst = []Severity{Error, Warning, Note}

// Finding is one thing that is not as it should be.
type Finding struct {
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"` // "MySQL", "Redis", "Kafka", "caches" or "configuration"
	Problem  string   `json:"problem"`
	Fix      string   `json:"fix,omitempty"`
}

// Report is the outcome of an examination.
type Report struct {
	OK       bool      `json:"ok"` // no finding is an error
	Checked  []string  `json:"checked"`
	Findings []Finding `json:"findings"`
}

// exam gathers the findings on one subject.
type exam struct {
	*deployment.Deployment
	subject  string
	checked  string // what was looked at; empty if it could not be
	findings []Finding
}

func (e *exam) find(severity Severity, fix, format string, args ...any) {
	e.findings = append(e.findings, Finding{severity, e.subject, fmt.Sprintf(format, args...), fix})
}

// failed reports whether a check could not be made, which is a finding too.
func (e *exam) failed(what string, err error) bool {
	if err != nil {
		e.find(Error, "", "cannot check %s: %v", what, err)
	}
	return err != nil
}

func (e *exam) usable() bool { return e.checked != "" && !slices.ContainsFunc(e.findings, isError) }

func isError(f Finding) bool { return f.Severity == Error }

// Examine checks every server, and then the caches as far as the servers allow.
func Examine(ctx context.Context, d *deployment.Deployment) *Report {
	on := func(subject string) *exam { return &exam{Deployment: d, subject: subject} }
	file, mysql, redis, kafka, caches := on(fileSubject), on("MySQL"), on("Redis"), on("Kafka"), on("caches")
	file.checkFile()
	var servers sync.WaitGroup
	servers.Go(func() { mysql.checkMySQL(ctx) })
	servers.Go(func() { redis.checkRedis(ctx) })
	if d.Broker != nil {
		servers.Go(func() { kafka.checkKafka(ctx) })
	}
	servers.Wait()
	if mysql.checked != "" {
		caches.checkCaches(ctx, redis.usable())
	}

	report := &Report{Checked: []string{}, Findings: []Finding{}}
	for _, e := range []*exam{file, mysql, redis, kafka, caches} {
		if report.Findings = append(report.Findings, e.findings...); e.checked != "" {
			report.Checked = append(report.Checked, e.checked)
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(worstFirst, a.Severity), slices.Index(worstFirst, b.Severity))
	})
	report.OK = !slices.ContainsFunc(report.Findings, isError)
	return report
}

// Print writes the report for people.
func (r *Report) Print(w io.Writer) {
	for _, f := range r.Findings {
		display.Advice(w, strings.ToUpper(string(f.Severity)), f.Subject+": "+f.Problem, f.Fix)
		fmt.Fprintln(w)
	}
	if len(r.Checked) > 0 {
		fmt.Fprintf(w, "Checked %s.\n", display.Text(strings.Join(r.Checked, ", ")))
	}
	switch {
	case !r.OK:
		fmt.Fprintln(w, "Fix the errors, and run `cachesync doctor` again.")
	case !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Subject == fileSubject }):
		fmt.Fprintln(w, "Ready for `cachesync run`.")
	}
}

const fileSubject = "configuration"

// checkFile looks at the parts that only a daemon uses. It only warns, since this may
// not be a daemon's machine, with its variables and certificates, nor a daemon's file.
func (e *exam) checkFile() {
	cfg, err := config.Load(e.Config.File, config.UseAll)
	if err != nil {
		e.find(Warning, "", "`cachesync run` would refuse the file here: %v", err)
	} else if cfg.WritesBehind() && cfg.Gateway.Listen == "" {
		e.find(Warning, "set gateway.listen", "writes behind need a daemon with a gateway to own them, and this file has none")
	}
}

func (e *exam) checkMySQL(ctx context.Context) {
	if err := e.PingMySQL(ctx); err != nil {
		e.find(Error, "check the server and mysql.dsn", "%v", err)
		return
	}
	server, err := e.Source.Server(ctx)
	if e.failed("the server", err) {
		return
	}
	e.checked = "MySQL " + server.Version
	findings, err := e.Source.Inspect(ctx, config.Definitions(e.Config.Caches))
	e.failed("settings and grants", err)
	writing, err := e.Source.InspectWriting(ctx, e.Config.Caches)
	e.failed("the grants for writing", err)
	for _, f := range append(findings, writing...) {
		severity := Warning
		if f.Fatal {
			severity = Error
		}
		e.find(severity, f.Fix, "%s", f.Problem)
	}
}

func (e *exam) checkKafka(ctx context.Context) {
	if err := e.PingKafka(ctx); err != nil {
		e.find(Error, "check the brokers and the kafka: section", "%v", err)
		return
	}
	topic, want := e.Broker.Changes, e.Config.Kafka.Partitions
	have, err := e.Broker.Partitions(ctx, topic)
	if e.failed("the topic", err) {
		return
	}
	e.checked = "Kafka"
	if have == 0 || have == want { // the daemon makes a missing topic
		return
	}
	fix := fmt.Sprintf("set kafka.partitions to %d", have)
	if want > have {
		fix += fmt.Sprintf(", or add partitions, which resyncs every cache:\nkafka-topics.sh --bootstrap-server %s --alter --topic %s --partitions %d",
			e.Config.Kafka.Brokers[0], topic, want)
	}
	e.find(Warning, fix, "the topic %s has %s and the file says %d; the topic's count is the one in use", topic, display.Count(have, "partition"), want)
}
