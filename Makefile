.DEFAULT_GOAL := help
.PHONY: help build install test matrix huge lint generate check-generated fuzz demo bench

# ./... stops at the edge of a module, so the others are named too.
PACKAGES := ./... ./services/e2e/... ./examples/go/...
FUZZTIME ?= 10s
FLAVOURS ?= 8.0 8.4 9 mariadb

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write bin/tidemark
	go build -o bin/tidemark ./services/tidemark

install: ## Install tidemark into Go's bin folder, or GOBIN
	go install ./services/tidemark

# Never cached: go test cannot see that the end-to-end tests depend on the binary.
test: ## Run unit and end-to-end tests on real servers; TESTFLAGS='-run X' goes to go test
	go test -count=1 -timeout 40m $(TESTFLAGS) $(PACKAGES)

huge: ## Test a 200 MB row and 5 GB transactions; needs 8 GB of memory and 20 GB of disk
	TIDEMARK_TEST_HUGE=1 go test -count=1 -timeout 2h -v ./services/e2e/pipeline -run TestHuge $(TESTFLAGS)

matrix: ## Run the tests that depend on the server on each of FLAVOURS (8.0 8.4 9 mariadb)
	scripts/matrix $(FLAVOURS)

lint: ## Run go vet and golangci-lint on every module
	go vet $(PACKAGES)
	scripts/tool golangci-lint run $(PACKAGES)

generate: ## Regenerate the code for proto/
	scripts/tool buf generate

check-generated: ## Fail if generated files are stale
	scripts/check-generated

fuzz: ## Run every Fuzz function for FUZZTIME (10s)
	scripts/fuzz $(FUZZTIME)

# Not `go run`, which fails on Ctrl-C even when the program ends well.
demo: ## Run a shop on MySQL through the pipeline; DURATION=20s ends by itself
	@go build -o bin/demo ./services/e2e/demo
	@exec bin/demo $(if $(DURATION),-duration $(DURATION))

bench: ## Measure against the raw dump and Debezium; BENCHFLAGS=-h lists the options
	@go build -o bin/bench ./services/e2e/bench
	@exec bin/bench $(BENCHFLAGS)
