data_dir: /var/lib/cachesync
listen: 0.0.0.0:7480
console:
  password: ${GATEWAY_PASSWORD}
mysql:
  dsn: shop:${MYSQL_PASSWORD}@tcp(mysql:3306)/shop
redis:
  url: redis://redis:6379
kafka:
  brokers: [kafka:9092]
gateway:
  listen: 0.0.0.0:7379
  password: ${GATEWAY_PASSWORD}
caches:
  user:
    table: users
    key: "user:{id}"
