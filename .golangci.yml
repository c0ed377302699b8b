version: "2"

run:
  build-tags: [long]
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
    depguard:
      rules:
        # The layers, lowest first. Each lists what it may import, which is never of a later layer.
        # The rest of internal/, and cmd/, may import them all.
        basics:
          files: ["${config-path}/{schema,internal/pace,internal/spare,internal/direct,internal/sqltext,internal/display,internal/resp,internal/disk}/**", "!$test"]
          list-mode: lax
          deny: &later [{pkg: github.com/cachesync/cachesync/, desc: a package imports only from the layers before its own}]
          allow: [&schema github.com/cachesync/cachesync/schema,
            &pace github.com/cachesync/cachesync/internal/pace,
            &spare github.com/cachesync/cachesync/internal/spare,
            &direct github.com/cachesync/cachesync/internal/direct,
            &sqltext github.com/cachesync/cachesync/internal/sqltext,
            &display github.com/cachesync/cachesync/internal/display,
            &resp github.com/cachesync/cachesync/internal/resp,
            &disk github.com/cachesync/cachesync/internal/disk]
        config:
          files: ["${config-path}/config/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *sqltext,
            &config github.com/cachesync/cachesync/config]
        positions:
          files: ["${config-path}/{checkpoint,filters,internal/broker,internal/health,internal/local}/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *spare, *direct, *disk, *config,
            &checkpoint github.com/cachesync/cachesync/checkpoint,
            &filters github.com/cachesync/cachesync/filters,
            &broker github.com/cachesync/cachesync/internal/broker,
            &health github.com/cachesync/cachesync/internal/health,
            &local github.com/cachesync/cachesync/internal/local]
        mysql:
          files: ["${config-path}/{internal/source,internal/impact}/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *sqltext, *config, *checkpoint,
            &source github.com/cachesync/cachesync/internal/source,
            &impact github.com/cachesync/cachesync/internal/impact]
        redis:
          files: ["${config-path}/sink/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *direct, *config, *checkpoint, *filters,
            &sink github.com/cachesync/cachesync/sink]
        fill:
          files: ["${config-path}/{internal/fill,internal/await}/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *config, *checkpoint, *source, *sink,
            &fill github.com/cachesync/cachesync/internal/fill,
            &await github.com/cachesync/cachesync/internal/await]
        capture:
          files: ["${config-path}/cdc/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *spare, *direct, *sqltext, *config, *checkpoint, *source, *impact,
            &cdc github.com/cachesync/cachesync/cdc]
        pipeline:
          files: ["${config-path}/pipeline/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *spare, *disk, *config, *checkpoint, *filters, *broker, *health, *source, *sink, *cdc,
            &pipeline github.com/cachesync/cachesync/pipeline]
        reading:
          files: ["${config-path}/{internal/reader,internal/write}/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *config, *checkpoint, *local, *source, *sink, *fill, *await,
            &reader github.com/cachesync/cachesync/internal/reader,
            &write github.com/cachesync/cachesync/internal/write]
        library:
          files: ["${config-path}/{cache,buffer}/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [*schema, *pace, *disk, *config, *checkpoint, *filters, *health, *local, *source, *sink, *reader, *write,
            &cache github.com/cachesync/cachesync/cache,
            &buffer github.com/cachesync/cachesync/buffer]
        binlog:
          files: ["$all", "!${config-path}/cdc/**", "!${config-path}/e2e/**"]
          deny: [{pkg: github.com/go-mysql-org/go-mysql, desc: only cdc reads the binlog}]
        linked:
          files:
            - "${config-path}/{schema,config,filters,sink,cache}/**"
            - "${config-path}/checkpoint/*.go"
            - "${config-path}/internal/{pace,direct,sqltext,resp,local,source,fill,await,reader,write}/**"
            - "!$test"
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: applications that import cache must not link it}
            - {pkg: github.com/cockroachdb/pebble, desc: applications that import cache must not link it}
            - {pkg: github.com/cachesync/cachesync/checkpoint/, desc: the checkpoint stores link Kafka and Pebble}
        product:
          files: ["!$test", "!${config-path}/e2e/**", "!${config-path}/internal/testserver/**"]
          deny:
            - {pkg: github.com/twmb/franz-go/pkg/kfake, desc: the fake broker is never shipped}
            - {pkg: github.com/twmb/franz-go/pkg/kgo, desc: kafka-go is the client}
            - {pkg: github.com/cachesync/cachesync/internal/testserver, desc: it is for tests and e2e}
