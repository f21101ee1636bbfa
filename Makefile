# `make build`, `run` and `test` need only Go and a C compiler. docs/development.md has the rest.

TOOLS := $(CURDIR)/.tools/bin
FUNCTIONS := ingest query fold compact scrub
# A static program needs these. All builds have them, and so share one cache.
TAGS := lambda.norpc,netgo,osusergo
# These run in `make test`, and take minutes more under the race detector.
SLOW := PrometheusSuite|EqualsEngine$$|Backlog|OfAMonth|Damaged|AnyFlip|LargerThanMemory|DayWithoutFold|InShape
FUZZTIME ?= 10s

export PATH := $(TOOLS):$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export GOFLAGS += -tags=$(TAGS)
export RAPID_SEED ?= 1

.PHONY: build run functions test test-full lint fuzz bench clean

build:
	go build -o bin/silt ./functions/silt

run: build
	bin/silt serve

# Static Lambda bootstraps. GOARCH chooses the architecture. query links DuckDB, so
# for another system than this one it needs a cross compiler in CC.
functions:
	for f in $(filter-out query,$(FUNCTIONS)); do \
		GOOS=linux go build -ldflags '-s -w' -o bin/$$f/bootstrap ./functions/$$f || exit; \
	done
	GOOS=linux CGO_ENABLED=1 go build -ldflags '-s -w -linkmode external -extldflags -static' -o bin/query/bootstrap ./functions/query

test:
	go test ./...

# Also needs minio and node-exporter, and fails without them. The race detector meets
# the engines in the conformance tests: their own tests are long, and mostly serial.
test-full: build $(TOOLS)/prometheus $(TOOLS)/aws-lambda-rie
	go test -count=1 -tags $(TAGS),full -run 'MinIO|Prometheus' ./tests/e2e
	go test -tags $(TAGS),full ./tests/simulation -seeds 200
	go test -race -skip '$(SLOW)' $$(go list ./shared/... | grep -Ev '/shared/(metrics|events)') ./tests/conformance

lint:
	go mod tidy -diff
	golangci-lint run

fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' shared | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x "./$$(dirname "$$file")" || exit; \
	done

bench: build $(TOOLS)/prometheus $(TOOLS)/victoria-metrics $(TOOLS)/victoria-logs
	go run ./tests/bench $(ARGS)

# Each tool is pinned in a module of its own, apart from silt's dependencies.
$(TOOLS)/%: tests/tools/%/go.mod
	go build -C tests/tools/$* -tags remove_all_sd -o $(TOOLS)/ tool

clean:
	rm -rf bin .tools
