# Every key is described in configuration.md. `cachesync init` drafts caches from the live schema.
# Secrets belong in the file `environment` beside this one, which only root can read.

data_dir: ${STATE_DIRECTORY:-/var/lib/cachesync}
listen: ${CACHESYNC_LISTEN:-127.0.0.1:7480}

mysql:
  dsn: ${MYSQL_DSN}
redis:
  url: ${REDIS_URL}

# kafka:
#   brokers: [127.0.0.1:9092]

# gateway:
#   listen: 127.0.0.1:7379
#   password: ${GATEWAY_PASSWORD}

# Put your own in place of this one.
caches:
  user:
    table: users
    key: "user:{id}"
