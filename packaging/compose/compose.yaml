# A trial on one machine: MySQL, Apache Kafka, Redis and cachesync. Only loopback ports are published.
#
#   export MYSQL_PASSWORD=... GATEWAY_PASSWORD=...
#   docker compose up --build
name: cachesync

services:
  cachesync:
    build: ../..
    environment:
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?choose a password for MySQL}
      GATEWAY_PASSWORD: ${GATEWAY_PASSWORD:?choose a password for the gateway}
    ports: ["127.0.0.1:7379:7379", "127.0.0.1:7480:7480"]
    volumes:
      - ./cachesync.yaml:/etc/cachesync/cachesync.yaml:ro
      - cachesync:/var/lib/cachesync
    # The daemon waits for servers that are still starting.
    depends_on: [mysql, kafka, redis]
    read_only: true
    stop_grace_period: 90s

  mysql:
    image: mysql:8.4
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON, --binlog-row-metadata=FULL]
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: shop
      MYSQL_USER: shop
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?choose a password for MySQL}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - mysql:/var/lib/mysql

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data

  redis:
    image: redis:8

volumes:
  cachesync:
  mysql:
  kafka:
