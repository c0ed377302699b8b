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
        # The layers, lowest first. Each may import only those before it; the rest of internal/, and cmd/, may
        # import them all.
        schema:
          files: ["${config-path}/schema/**", "!$test"]
          list-mode: lax
          deny: &later [{pkg: github.com/cachesync/cachesync/, desc: a package imports only from the layers before its own}]
          allow:
            - github.com/cachesync/cachesync/schema
        config:
          files: ["${config-path}/config/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
        checkpoint:
          files: ["${config-path}/checkpoint/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
        filters:
          files: ["${config-path}/filters/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
        source:
          files: ["${config-path}/internal/source/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
        impact:
          files: ["${config-path}/internal/impact/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
        sink:
          files: ["${config-path}/sink/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/internal/pace
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
        fill:
          files: ["${config-path}/internal/fill/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/internal/pace
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
            - github.com/cachesync/cachesync/internal/fill
        cdc:
          files: ["${config-path}/cdc/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
            - github.com/cachesync/cachesync/internal/fill
            - github.com/cachesync/cachesync/cdc
        pipeline:
          files: ["${config-path}/pipeline/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
            - github.com/cachesync/cachesync/internal/fill
            - github.com/cachesync/cachesync/cdc
            - github.com/cachesync/cachesync/pipeline
        cache:
          files: ["${config-path}/cache/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
            - github.com/cachesync/cachesync/internal/fill
            - github.com/cachesync/cachesync/internal/local
            - github.com/cachesync/cachesync/internal/reader
            - github.com/cachesync/cachesync/internal/write
            - github.com/cachesync/cachesync/cache
        buffer:
          files: ["${config-path}/buffer/**", "!$test"]
          list-mode: lax
          deny: *later
          allow:
            - github.com/cachesync/cachesync/schema
            - github.com/cachesync/cachesync/config
            - github.com/cachesync/cachesync/checkpoint
            - github.com/cachesync/cachesync/filters
            - github.com/cachesync/cachesync/internal/source
            - github.com/cachesync/cachesync/internal/impact
            - github.com/cachesync/cachesync/sink
            - github.com/cachesync/cachesync/internal/fill
            - github.com/cachesync/cachesync/cdc
            - github.com/cachesync/cachesync/pipeline
            - github.com/cachesync/cachesync/internal/disk
            - github.com/cachesync/cachesync/internal/health
            - github.com/cachesync/cachesync/internal/pace
            - github.com/cachesync/cachesync/internal/reader
            - github.com/cachesync/cachesync/internal/write
            - github.com/cachesync/cachesync/cache
            - github.com/cachesync/cachesync/buffer
        binlog:
          files: ["$all", "!${config-path}/cdc/**", "!${config-path}/e2e/**"]
          deny: [{pkg: github.com/go-mysql-org/go-mysql, desc: only cdc reads the binlog}]
        library:
          files:
            - "${config-path}/schema/**"
            - "${config-path}/config/**"
            - "${config-path}/checkpoint/*.go"
            - "${config-path}/filters/**"
            - "${config-path}/internal/source/**"
            - "${config-path}/sink/**"
            - "${config-path}/internal/fill/**"
            - "${config-path}/internal/write/**"
            - "${config-path}/cache/**"
            - "!$test"
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: applications that import cache must not link it}
            - {pkg: github.com/cockroachdb/pebble, desc: applications that import cache must not link it}
            - {pkg: github.com/cachesync/cachesync/checkpoint/, desc: the checkpoint stores link Kafka and Pebble}
        product:
          files: ["!$test", "!${config-path}/e2e/**", "!${config-path}/internal/testserver/**"]
          deny:
            - {pkg: github.com/twmb/franz-go, desc: the fake broker is never shipped}
            - {pkg: github.com/cachesync/cachesync/internal/testserver, desc: it is for tests and e2e}
