# A use of every key.
name: shop-eu
data_dir: state
listen: ":7480"
console:
  password: look
mysql:
  dsn: mysql://app:pw@db/shop
  max_loads: 4
  max_loads_per_second: 300
  load_wait: 250ms
redis:
  url: rediss://app:pw@/2
  sentinel: {master: main, addrs: ["s1:26379", "s2:26379"], password: 007}
kafka:
  brokers:
    - k1:9092
    - k2:9092
  partitions: 16
  replication: 2
  retention: 7d
  sasl: {mechanism: SCRAM-SHA-512, user: app, password: pw}
  tls: true
gateway:
  listen: 0.0.0.0:7379
  advertise: node1:7379
  password: open
buffer:
  flush_every: 20ms
  max_size: 256MiB
caches:
  product:
    table: products
    key: "product:{id}"
    format: hash
    columns: [id, stock, price]
    ttl: 1d12h
    jitter: 7%
    refresh_after: 1.5h
    null_ttl: 5s
    max_staleness: never
    delete_again_after: off
    filter: {kind: cuckoo, error_rate: 0.01%}
    local: {policy: arc, size: 1.5MB, hot_only: true, preload: stock > 0}
    hot: {per_second: 500, copies: 3, resident: true}
    write: behind
    writable: [stock, price]
    min: {stock: 0, price: 0.10}
    deletes: true
    audit: 20
    warm:
      on_start: true
      schedule: CRON_TZ=Asia/Tokyo 0 3 * * *
      after: [order]
      <<: {where: stock > 0, per_run: 1_000_000, rate: 1}
      rate: 5000
  order:
    table: sales.orders_*
    key: order:{id}
    mode: rewrite
    exclude: card, note
    ttl: never
    filter: bloom
    warm: on_start
  friends:
    key: "friends:{user_id}"
    format: set
    query: SELECT b FROM links
           WHERE a = :user_id
    depends_on:
      links: [{user_id: a}, {USER_ID: b}]
      users: SELECT a FROM links WHERE b = :id
      "`odd.``name`": all
    warm:
      keys: SELECT id FROM users
  home:
    key: "page:home"
    format: opaque
    depends_on: [products, users]
    warm: {on_start: true, request: "https://shop.test/"}
