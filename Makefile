export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.PHONY: bench bench-scale build demo demo-pages dist test test-install race torture fuzz lint check clean

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/reckon ./cmd/reckon

dist:
	tools/dist/build '$(VERSION)'

demo: build
	rm -rf .demo
	go run ./test/demo bin/reckon .demo

demo-pages: build
	go run ./test/story/demo $(CURDIR)/bin/reckon

BENCH ?= 50 500 hour

bench: build
	go run ./test/bench bin/reckon $(BENCH)
	go test ./store -run none -bench Year -benchtime 10x -timeout 1h

bench-scale: build
	go run ./test/bench bin/reckon pods history soak images
	go test ./engine/internal/hub -run none -bench Fleet -benchtime 1x -timeout 1h

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
# The time limit leaves room for building the control plane from source, once.
test:
	go test -count=1 -parallel 6 -timeout 40m ./...

# These files of test/e2e hold the tests in which the core's goroutines meet.
RACE_FILES := children handover operate prune_waiting sync_waiting targets
RACE_TESTS = $(shell sed -n 's/^func \(Test[A-Za-z0-9]*\).*/\1/p' $(wildcard $(RACE_FILES:%=test/e2e/%_test.go)))

# These packages share something between goroutines. The others would only be slower under the race detector.
RACE_PACKAGES := ./store $(addprefix ./engine/internal/,appset canary children claims cluster control daemon desired \
	hub images live manager monitor plugin reconciler resolve schedule simulation source syncer targets upsync)
# These tests write thousands of rows, one after another, which takes SQLite minutes under it.
RACE_SKIP := EachRecordArrives|TheHubsPast|ABacklogGoes|ManyRestarts|AStatusThatIsTooLarge|AtEqualsAReplay
RACE_SKIP := $(RACE_SKIP)|CrashesInUpkeep|TheCapFolds|ABusyMirror|RepeatedDriftIsOne|AFieldRewritten

# The race detector needs a C compiler.
race:
	CGO_ENABLED=1 RECKON_SEEDS=5 go test -race -vet=off -count=1 -timeout 20m -skip '$(RACE_SKIP)' $(RACE_PACKAGES)
	CGO_ENABLED=1 go test -race -vet=off -count=1 -run '^TestInProcess' ./engine/internal/render
	RECKON_RACE=1 go test -count=1 -parallel 4 -timeout 20m -run "^($$(echo $(RACE_TESTS) | tr ' ' '|'))$$" ./test/e2e

KILLS ?= 25
SEED ?= 1
SEEDS ?= 10000

torture:
	RECKON_SEEDS=$(SEEDS) RECKON_SEED=$(SEED) go test -count=1 -timeout 3h ./engine/internal/simulation
	CI=true RECKON_KILLS=$(KILLS) RECKON_SEED=$(SEED) go test -count=1 -parallel 4 -timeout 2h -v \
		-run 'TestCrashes|TestTornFiles' ./store ./test/e2e

FUZZTIME ?= 30s

fuzz:
	@grep -r '^func Fuzz' --include='*_test.go' . | sed 's|/[^/]*:func | |; s|(.*||' | while read -r package name; do \
		go test $$package -run none -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) || exit 1; \
	done

# Boots Debian under systemd-nspawn and runs the arm64 binary under qemu, so it needs root.
test-install: dist
	CI=true go test -count=1 -timeout 30m -tags install -run '^TestInstalled' -v ./test/e2e

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags install ./...
	go tool -modfile tools/go.mod golangci-lint run

check: test race lint

clean:
	rm -rf bin dist .demo
