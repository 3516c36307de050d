export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.PHONY: bench build demo dist test test-install lint check clean

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/reckon ./cmd/reckon

dist:
	tools/dist/build '$(VERSION)'

demo: build
	rm -rf .demo
	go run ./test/demo bin/reckon .demo

BENCH ?= 50 500 pods history soak

bench: build
	go run ./test/bench bin/reckon $(BENCH)
	go test ./store -run none -bench Year -benchtime 10x -timeout 1h

# The end-to-end tests mostly wait, so more of them run at once than there are cores.
# The time limit leaves room for building the control plane from source, once.
test:
	go test -count=1 -parallel 6 -timeout 40m ./...

# Boots Debian under systemd-nspawn and runs the arm64 binary under qemu, so it needs root.
test-install: dist
	CI=true go test -count=1 -timeout 30m -tags install -run '^TestInstalled' -v ./test/e2e

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet -tags install ./...
	go tool -modfile tools/go.mod golangci-lint run

check: test lint

clean:
	rm -rf bin dist .demo
