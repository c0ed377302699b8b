package metrics

import (
	"time"

	"github.com/cachesync/cachesync/config"
	"github.com/cachesync/cachesync/internal/reader"
	"github.com/cachesync/cachesync/internal/source"
	"github.com/cachesync/cachesync/internal/status"
	"github.com/cachesync/cachesync/internal/write"
)

// No label holds a key, an address or an error's text: /metrics is open to all.

// vitals writes what every daemon of a deployment sees alike. What is not known is left out.
func (s scrape) vitals(v status.Vitals, cfg *config.Config) {
	for server, up := range map[string]bool{"mysql": v.MySQLUp, "redis": v.RedisUp} {
		s.with("server", server).flag("server_up", "Whether the server answered this daemon in time.", up)
	}
	if v.Lag != nil {
		s.gauge("lag_seconds", "Age of the oldest partition's mark. Up to a second when idle.", float64(*v.Lag))
	}
	for _, cache := range v.Caches {
		s := s.with("cache", cache.Name)
		for _, state := range []status.CacheState{status.OK, status.Resyncing, status.Behind, status.Stopped} {
			s.with("state", string(state)).flag("cache_state", "1 for the state that the cache is in.", cache.State == state)
		}
		if cache.Staleness != nil {
			s.gauge("cache_staleness_seconds", "Age of the oldest commit that the cache may lack.", float64(*cache.Staleness))
		}
		if limit := cfg.Cache(cache.Name).MaxStaleness; limit > 0 {
			s.gauge("cache_max_staleness_seconds", "The cache's max_staleness.", limit.Seconds())
		}
	}
	for _, filter := range v.Filters {
		s.with("cache", filter.Cache).filter(filter)
	}
}

func (s scrape) filter(f status.Filter) {
	s.flag("filter_serving", "Whether the filter answers. If not, every read is let through.", f.Serving)
	s.flag("filter_building", "Whether a filter is being built.", f.Building)
	s.gauge("filter_keys", "Estimate of the keys in the filter.", float64(f.Keys))
	s.gauge("filter_capacity_keys", "Keys that the filter is sized for.", float64(f.Capacity))
	s.gauge("filter_bytes", "Size of the filter in Redis.", float64(f.Bytes))
	s.gauge("filter_lost_shards", "Shards of the filter that Redis has lost.", float64(f.LostShards))
	s.gauge("filter_error_ratio", "Estimate of the share of absent keys that the filter lets through.", f.ErrorRate)
}

// node writes what this process has done.
func (s scrape) node(n status.Node) {
	s.with("version", n.Version).gauge("build_info", "Always 1.", 1)
	s.flag("capturing", "Whether this daemon is the active capture.", n.Capturing)
	s.gauge("partitions", "Partitions that this daemon applies.", float64(n.Partitions))
	s.counter("changes_captured_total", "Changes read from the binlog.", float64(n.Captured))
	s.counter("changes_applied_total", "Changes applied to Redis.", float64(n.Applied))
	s.counter("resyncs_total", "Sweeps of a cache that were finished.", float64(n.Resyncs))
	s.counter("rewinds_total", "Times that a worker went back to its fence.", float64(n.Rewinds))

	s.gauge("problems", "Jobs of this daemon that are failing.", float64(len(n.Problems)))
	longest := map[string]time.Duration{} // jobs may share a name
	for _, p := range n.Problems {
		longest[p.Job] = max(longest[p.Job], time.Since(p.Since))
	}
	for job, lasted := range longest {
		s.with("name", job).gauge("problem_seconds", "How long a job has been failing.", lasted.Seconds())
	}

	for _, audit := range n.Audits {
		s := s.with("cache", audit.Cache)
		s.counter("audit_compared_total", "Keys that the audit compared with MySQL.", float64(audit.Compared))
		s.counter("audit_mismatches_total", "Keys that the audit found wrong.", float64(audit.Mismatches))
		s.gauge("audit_wrong_keys", "Keys that are still wrong, of the first 100 found.", float64(audit.Wrong))
	}
	for cache, reads := range n.Reads {
		s.with("cache", cache).reads(reads)
	}
	if g := n.Gateway; g != nil {
		s.gauge("gateway_connections", "Open connections.", float64(g.Connections))
		s.gauge("gateway_held_bytes", "Memory held for clients.", float64(g.HeldBytes))
		s.counter("gateway_requests_total", "Commands received.", float64(g.Requests))
		s.counter("gateway_refused_total", "Connections ended for passing a limit or breaking the protocol.", float64(g.Refused))
	}
	if n.Buffer != nil {
		s.buffer(n.Buffer)
	}
}

func (s scrape) reads(r reader.Stats) {
	for tier, count := range map[string]uint64{"local": r.LocalHits, "redis": r.RedisHits, "miss": r.Misses} {
		s.with("tier", tier).counter("reads_total", "Keys read through the gateway, by the tier that had them.", float64(count))
	}
	s.counter("filtered_total", "Misses that the filter answered.", float64(r.Filtered))
	s.counter("loads_total", "Keys loaded from MySQL for readers.", float64(r.Loads))
	s.counter("refreshes_total", "Keys queued for loading while their old value was served.", float64(r.Refreshes))
	s.counter("bypassed_total", "Keys loaded without a lease, as Redis was down or full.", float64(r.Bypassed))
	s.gauge("local_bytes", "Size of the local tier.", float64(r.LocalBytes))
}

func (s scrape) buffer(b *write.Status) {
	s.flag("buffer_owner", "Whether this daemon owns the write buffer.", b.Owner)
	s.gauge("buffer_pending_writes", "Writes that are acknowledged, and neither in MySQL nor parked.", float64(b.Pending))
	s.gauge("buffer_oldest_seconds", "Age of the oldest pending write.", b.OldestSeconds)
	s.gauge("buffer_parked_writes", "Writes that MySQL refused, which wait for an operator.", float64(b.Parked))
	s.gauge("buffer_bytes", "Size of the buffer.", float64(b.Bytes))
	s.gauge("buffer_max_bytes", "The size at which writes are refused.", float64(b.MaxBytes))
	s.counter("buffer_accepted_total", "Writes acknowledged.", float64(b.Accepted))
	s.counter("buffer_commits_total", "Transactions that flushed writes to MySQL.", float64(b.Commits))
}

func (s scrape) source(stats source.Stats) {
	s.counter("mysql_queries_total", "Queries sent under the load limit.", float64(stats.Queries))
	s.counter("mysql_rows_total", "Rows that those queries returned.", float64(stats.Rows))
	s.counter("mysql_busy_total", "Queries refused by the load limit.", float64(stats.Busy))
}
