# Alerts for cachesync. Scrape each deployment's daemons under one Prometheus job.
# The critical ones judge the deployment as a whole, so a daemon that dies and is replaced wakes nobody.
groups:
  - name: cachesync
    rules:
      - alert: CachesyncDown
        expr: count by (job) (last_over_time(cachesync_build_info[1d])) unless count by (job) (cachesync_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon of {{ $labels.job }} answers
          description: Changes in MySQL are not reaching Redis. Start a daemon with `cachesync run`.

      - alert: CachesyncServerDown
        expr: max by (job, server) (cachesync_server_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon of {{ $labels.job }} can reach {{ $labels.server }}
          description: Check the server. `cachesync doctor` may say more.

      - alert: CachesyncLagging
        expr: min by (job) (cachesync_lag_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis is {{ $value | humanizeDuration }} behind MySQL
          description: Run `cachesync status`, which names the cause and says how long the binlogs will last.

      - alert: CachesyncCacheStopped
        expr: min by (job, cache) (cachesync_cache_state{state="stopped"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cache {{ $labels.cache }} is not being kept true
          description: Run `cachesync status` for the reason.

      - alert: CachesyncCacheStale
        expr: min by (job, cache) (cachesync_cache_staleness_seconds) > max by (job, cache) (cachesync_cache_max_staleness_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cache {{ $labels.cache }} is past its max_staleness
          description: The library and the gateway read it from MySQL. `cachesync status` shows whether it is being resynced.

      - alert: CachesyncWrongKeys
        expr: max by (job, cache) (cachesync_audit_wrong_keys) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The audit found keys of cache {{ $labels.cache }} that differ from MySQL
          description: Run `cachesync verify {{ $labels.cache }} --repair`, then look for writes that bypass the binlog or go straight to Redis.

      - alert: CachesyncJobFailing
        expr: cachesync_problem_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has been failing on {{ $labels.instance }} for {{ $value | humanizeDuration }}"
          description: The error is in `cachesync status` and in that daemon's log.

      - alert: CachesyncResyncingOften
        expr: sum by (job) (increase(cachesync_resyncs_total[10m])) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Caches of {{ $labels.job }} keep being resynced
          description: The log gives each cause. Statement-format writes and foreign-key cascades are the usual ones.

      - alert: CachesyncRewindingOften
        expr: sum by (job) (increase(cachesync_rewinds_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Workers of {{ $labels.job }} keep going back to their fences
          description: Look for Redis restarts and failovers, and for workers that keep replacing each other.

      - alert: CachesyncLoadsRefused
        expr: sum by (job) (rate(cachesync_mysql_busy_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The load limit is refusing queries
          description: Look at the hit ratio and at MySQL's speed. If MySQL has room, raise mysql.max_loads or mysql.max_loads_per_second.

      - alert: CachesyncFilterNotServing
        expr: max by (job, cache) (cachesync_filter_serving) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The filter of cache {{ $labels.cache }} lets every read through
          description: See `cachesync filter stats {{ $labels.cache }}`.

      - alert: CachesyncBufferUnowned
        expr: max by (job) (cachesync_buffer_owner) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon of {{ $labels.job }} owns the write buffer, so writes are refused
          description: Bring the last owner back with its disk. If it is gone for good, see `cachesync buffer adopt`.

      - alert: CachesyncBufferStuck
        expr: cachesync_buffer_oldest_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Writes on {{ $labels.instance }} have waited {{ $value | humanizeDuration }} for MySQL
          description: Until they are flushed, they are on that machine's disk alone. Run `cachesync status`.

      - alert: CachesyncBufferFilling
        expr: cachesync_buffer_bytes / cachesync_buffer_max_bytes > 0.8 and cachesync_buffer_oldest_seconds > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The write buffer on {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: A full buffer refuses writes. Find what slows MySQL, or raise buffer.max_size.

      - alert: CachesyncWritesParked
        expr: cachesync_buffer_parked_writes > 0
        labels: {severity: warning}
        annotations:
          summary: MySQL refused writes that {{ $labels.instance }} had acknowledged
          description: On that machine, `cachesync buffer parked` gives the reasons. Then `retry` or `drop` them.
