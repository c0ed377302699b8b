package status

import (
	"context"
	"fmt"
	"time"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/display"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/warm"
)

// Report is the state of a deployment. What a server that does not answer would have told is left out.
type Report struct {
	Name        string    `json:"name"`
	Problems    []Problem `json:"problems"`              // empty when all is well
	Incomplete  bool      `json:"incomplete,omitempty"`  // a server did not tell what it was asked
	Unreachable []string  `json:"unreachable,omitempty"` // of mysql, redis and kafka
	Stream
	Nodes  []Node  `json:"nodes"`
	Caches []Cache `json:"caches"`

	HotKeys []reader.HotKey `json:"hot_keys,omitempty"`
	Filters []Filter        `json:"filters,omitempty"`
	Warming []warm.Run      `json:"warming,omitempty"` // the latest run of each cache that has had one
}

// Problem is something that is wrong, and what to do about it if that is known.
type Problem struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix,omitempty"`
}

// Seconds is a duration, which JSON gives in seconds.
type Seconds float64

func seconds(d time.Duration) *Seconds { return new(Seconds(max(d, 0).Seconds())) }

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String words a duration, which is nil if it is not known.
func (s *Seconds) String() string {
	if s == nil {
		return unknown
	}
	return display.Duration(s.Duration())
}

const unknown = "unknown"

// Collect asks every server. It does not fail: one that does not answer soon is a problem in the report.
func Collect(ctx context.Context, d *deployment.Deployment) *Report {
	c := &collector{Deployment: d, Report: &Report{Name: d.Config.Name, Problems: []Problem{}, Nodes: []Node{}}}
	c.probe(ctx)
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	for _, section := range []func(context.Context){
		c.addNodes,
		c.addStream,
		c.addRetention,
		c.addCaches,
		c.addHotKeys,
		c.addFilters,
		c.addBuffers,
		c.addWarming,
	} {
		section(ctx)
	}
	return c.Report
}

// collector fills in a report, section by section.
type collector struct {
	*deployment.Deployment
	*Report
	answers
}

func (c *collector) problem(fix, format string, args ...any) {
	c.Problems = append(c.Problems, Problem{Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// failed reports whether a server failed to tell something, which is then a problem.
func (c *collector) failed(what string, err error) bool {
	if err != nil {
		c.Incomplete = true
		c.problem("", "cannot read %s: %v", what, err)
	}
	return err != nil
}

func (c *collector) addNodes(context.Context) {
	if c.state == nil {
		return
	}
	if len(c.Nodes) == 0 {
		c.problem("start it with `cachesync run`", "the daemon is not running")
		return
	}
	for _, role := range []deployment.Role{deployment.Capture, deployment.Apply} {
		if !AnyHas(c.Nodes, role) {
			c.problem("start one with `cachesync run --roles "+string(role)+"`", "no daemon with the %s role is running", role)
		}
	}
	for _, node := range c.Nodes {
		for _, p := range node.Problems {
			c.problem("it keeps retrying; if this lasts, run `cachesync doctor` on that machine", "%s: %s has been failing for %s: %s", node.Name, p.Job, seconds(time.Since(p.Since)), p.Error)
		}
		for _, audit := range node.Audits {
			if audit.Wrong > 0 {
				c.problem("`cachesync verify "+audit.Cache+" --repair`; then look for writes that bypass the binlog, or that go straight to Redis",
					"the audit of cache %s has found %s wrong", audit.Cache, display.Count(audit.Wrong, "key"))
			}
		}
	}
}
