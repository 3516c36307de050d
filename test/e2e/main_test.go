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
	// scratch is the folder that holds the binary, the clusters and the sites.
	scratch string

	// started holds the shared clusters, for TestMain to stop.
	started   []*lab.Cluster
	startedMu sync.Mutex

	builtBinary = sync.OnceValues(func() (string, error) { return lab.BuildReckon(context.Background(), scratch) })
	mainCluster = clusterOnce("main", true)
	// otherCluster has no controllers.
	otherCluster = clusterOnce("other", false)
)

// clusterOnce returns a function that starts a shared cluster when it is first called.
func clusterOnce(name string, withControllers bool) func() (*lab.Cluster, error) {
	return sync.OnceValues(func() (*lab.Cluster, error) {
		c, err := lab.StartCluster(context.Background(), filepath.Join(scratch, name), withControllers)
		if err != nil {
			return nil, err
		}
		startedMu.Lock()
		defer startedMu.Unlock()
		started = append(started, c)
		return c, nil
	})
}

func makeScratch() (err error) {
	scratch, err = os.MkdirTemp("", "reckon-e2e-")
	if err != nil {
		return err
	}
	// Some tests run the binary as another user.
	return os.Chmod(scratch, 0o755)
}

func TestMain(m *testing.M) {
	if err := makeScratch(); err != nil {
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
