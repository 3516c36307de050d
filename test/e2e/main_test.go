// Package e2e runs the built binary, with an empty PATH, against a real control
// plane and real git servers. The tests share one cluster; each has a namespace,
// an identity, a repository and a state folder of its own.
package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/reckon-cd/reckon/test/lab"
)

var (
	scratch string
	started []*lab.Cluster
	mu      sync.Mutex

	builtBinary = sync.OnceValues(func() (string, error) { return lab.BuildReckon(context.Background(), scratch) })
	mainCluster = clusterOnce("main", true)
	// otherCluster has no controllers.
	otherCluster = clusterOnce("other", false)
)

func clusterOnce(name string, running bool) func() (*lab.Cluster, error) {
	return sync.OnceValues(func() (*lab.Cluster, error) {
		c, err := lab.StartCluster(context.Background(), filepath.Join(scratch, name), running)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			started = append(started, c)
		}
		return c, err
	})
}

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "reckon-e2e-"); err == nil {
		// Some tests run the binary as another user.
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	for _, c := range started {
		c.Stop()
	}
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}
