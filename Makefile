# `make build`, `run` and `test` need only Go. docs/development.md has the rest.

TOOLS := $(CURDIR)/.tools/bin
FUNCTIONS := ingest query fold compact scrub
FUZZTIME ?= 10s

export PATH := $(TOOLS):$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export RAPID_SEED ?= 1

.PHONY: build run functions test test-full lint fuzz bench clean

build:
	go build -o bin/silt ./functions/silt

run: build
	bin/silt serve

# Static Lambda bootstraps. GOARCH chooses the architecture.
functions:
	for f in $(FUNCTIONS); do \
		GOOS=linux CGO_ENABLED=0 go build -trimpath -tags lambda.norpc -ldflags '-s -w' -o bin/$$f/bootstrap ./functions/$$f || exit; \
	done

test:
	go test ./...

# Also needs minio and node-exporter, and fails without them.
test-full: build $(TOOLS)/prometheus $(TOOLS)/aws-lambda-rie
	go test -count=1 -tags full -run 'MinIO|Prometheus' ./tests/e2e
	go test -tags full ./tests/simulation -seeds 200
	go test -race ./shared/... ./tests/conformance

lint:
	go mod tidy -diff
	golangci-lint run

fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' shared | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit; \
	done

bench: build $(TOOLS)/prometheus $(TOOLS)/victoria-metrics
	go run ./tests/bench $(ARGS)

# Each tool is pinned in a module of its own, apart from silt's dependencies.
$(TOOLS)/%: tests/tools/%/go.mod
	go build -C tests/tools/$* -tags remove_all_sd -o $(TOOLS)/ tool

clean:
	rm -rf bin .tools
