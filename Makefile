# scripts/with finds each server and tool on PATH, or installs it.
SERVERS  := mysqld redis-server
TOOLS    := $(SERVERS) kcat promtool python3-redis
PACKAGES ?= ./...
# Tests spend most of their time waiting on servers, so more of them run at once than there are cores.
GO_TEST   = go test -parallel 4 -timeout 30m $(TESTFLAGS)
# Each entry of test-all is a MySQL and a Redis.
MATRIX   ?= mysql-8.0+redis-7.0 mysql-8.4+redis-8.8 mysql-9.6+valkey mariadb+redis-7.0

.PHONY: build dist lint test test-all test-long demo bench chaos soak

build:
	CGO_ENABLED=0 go build -o bin/cachesync ./cmd/cachesync

# make dist VERSION=1.2.0 PLATFORMS='linux/amd64 linux/arm64 darwin/arm64'; by default, this machine's.
dist:
	packaging/dist

# With -race, lint and the tests share one compilation of the dependencies.
lint:
	GOFLAGS="$$(go env GOFLAGS) -race" scripts/with golangci-lint -- golangci-lint run $(PACKAGES)
	go vet -race -tags long $(PACKAGES)

test: lint
	scripts/with $(TOOLS) -- $(GO_TEST) -race -vet off $(PACKAGES)

test-all:
	@failed=; for pair in $(MATRIX); do \
		echo "== $$pair"; \
		scripts/with $(TOOLS) $${pair%+*} $${pair#*+} -- $(GO_TEST) -count 1 $(PACKAGES) || failed="$$failed $$pair"; \
	done; \
	if [ -n "$$failed" ]; then echo "Failed on:$$failed"; exit 1; fi; \
	echo "Passed on: $(MATRIX)"

test-long:
	scripts/with $(TOOLS) chromium -- $(GO_TEST) -timeout 2h -tags long $(PACKAGES)

demo:
	@scripts/with $(SERVERS) -- go run ./e2e/demo

# make bench BENCHFLAGS='-run catchup -rows 100000'; -h lists the benchmarks and flags.
bench:
	@scripts/with $(SERVERS) -- go run ./e2e/bench $(BENCHFLAGS)

# make chaos CHAOSFLAGS='-seed 7 -seeds 1 -faults 500'; -h lists the flags.
chaos:
	@scripts/with $(SERVERS) -- go run ./e2e/chaos $(CHAOSFLAGS)

soak:
	@scripts/with $(SERVERS) -- go run ./e2e/chaos -soak 20m $(CHAOSFLAGS)
