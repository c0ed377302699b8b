// Package metrics serves a daemon's counters, and its view of the stream, to Prometheus.
package metrics

import (
	"maps"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cachesync/cachesync/internal/deployment"
	"github.com/cachesync/cachesync/internal/pace"
	"github.com/cachesync/cachesync/internal/status"
)

// vitalsLife bounds what scrapes cost the servers, since anyone may scrape.
const vitalsLife = time.Second

// Handler serves the metrics. Nothing is counted for its sake: a scrape reads what the daemon keeps anyway.
func Handler(d *deployment.Deployment, node func() status.Node, glance func() status.Vitals) http.Handler {
	vitals := pace.Recent(vitalsLife, glance)
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector(func(s scrape) {
			s.vitals(vitals(), d.Config)
			s.node(node())
			s.source(d.Source.Stats())
		}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// collector describes nothing in advance, as its series depend on the daemon's roles and on which servers answer.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(scrape{out: out}) }

// scrape writes series that share some labels.
type scrape struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) with(label, value string) scrape {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return scrape{s.out, labels}
}

func (s scrape) counter(name, help string, value float64) {
	s.write(prometheus.CounterValue, name, help, value)
}

func (s scrape) gauge(name, help string, value float64) {
	s.write(prometheus.GaugeValue, name, help, value)
}

func (s scrape) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s scrape) write(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc("cachesync_"+name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}
