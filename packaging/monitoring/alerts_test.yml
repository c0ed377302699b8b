# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: one daemon of two dies, and nothing fires
    interval: 1m
    input_series:
      - {series: 'cachesync_build_info{job="shop", instance="a"}', values: 1x5 stale}
      - {series: 'cachesync_build_info{job="shop", instance="b"}', values: 1x20}
      - {series: 'cachesync_server_up{job="shop", instance="a", server="redis"}', values: 0x5 stale}
      - {series: 'cachesync_server_up{job="shop", instance="b", server="redis"}', values: 1x20}
      - {series: 'cachesync_lag_seconds{job="shop", instance="b"}', values: 1x5 40 1x13}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: the last daemon of one deployment dies
    interval: 1m
    input_series:
      - {series: 'cachesync_build_info{job="shop", instance="a"}', values: 1x5 stale}
      - {series: 'cachesync_build_info{job="blog", instance="b"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CachesyncDown", job="shop"}', value: 1}]

  - name: the stream stalls, and the buffer fills
    interval: 1m
    input_series:
      - {series: 'cachesync_lag_seconds{job="shop"}', values: 0+60x20}
      - {series: 'cachesync_cache_staleness_seconds{job="shop", cache="user"}', values: 0+60x20}
      - {series: 'cachesync_cache_max_staleness_seconds{job="shop", cache="user"}', values: 30x20}
      - {series: 'cachesync_buffer_oldest_seconds{job="shop"}', values: 0+60x20}
      - {series: 'cachesync_buffer_bytes{job="shop"}', values: 90x20}
      - {series: 'cachesync_buffer_max_bytes{job="shop"}', values: 100x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CachesyncLagging"}', value: 1}
          - {labels: '{alertname="CachesyncCacheStale"}', value: 1}
          - {labels: '{alertname="CachesyncBufferStuck"}', value: 1}
          - {labels: '{alertname="CachesyncBufferFilling"}', value: 1}
