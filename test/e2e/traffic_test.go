package e2e

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// traffic is a steady stream of requests to a Service.
type traffic struct {
	mu sync.Mutex
	// answers holds each body, and the text of each error, that has come back.
	answers map[string]bool
}

// sendTraffic asks a Service for a path about ten times a second, until the test ends.
func (s *podSite) sendTraffic(service, path string) *traffic {
	stream := &traffic{answers: map[string]bool{}}
	var sender sync.WaitGroup
	s.Cleanup(sender.Wait)
	sender.Go(func() {
		for s.Context().Err() == nil {
			stream.record(s.askService(service, path))
			time.Sleep(100 * time.Millisecond)
		}
	})
	return stream
}

func (tr *traffic) record(answer string, err error) {
	if err != nil {
		answer = err.Error()
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.answers[answer] = true
}

// seen returns the different answers so far, sorted.
func (tr *traffic) seen() []string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Sorted(maps.Keys(tr.answers))
}
