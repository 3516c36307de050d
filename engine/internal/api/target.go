package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
	"github.com/reckon-cd/reckon/engine/internal/suggest"
)

// The name and the address by which a definition means the default cluster.
const (
	DefaultTarget = "in-cluster"
	DefaultServer = "https://kubernetes.default.svc"
)

// targetScheme starts an address by which any target can be named, as in reckon://east.
const targetScheme = "reckon://"

// Cluster is a target as generators and projects see it.
type Cluster struct {
	Name, Server, Project string
	Labels, Annotations   map[string]string
}

// Target is a cluster that the node looks after.
type Target struct {
	Cluster
	// ID is the target's name, except that it is always DefaultTarget for the default one.
	ID string
	// Kubeconfig says where the credentials are. With no file, it means the node's own kubeconfig.
	Kubeconfig kubeconfig.Source
	// KubeconfigServer is the address that the kubeconfig had when the target was read, or nil if nobody looked.
	KubeconfigServer *string

	// Threshold is how long the target may go without a heartbeat. It is zero for the default.
	Threshold     time.Duration
	Unschedulable bool
	EvictAfter    time.Time

	// File and Line say where the target is defined.
	File string
	Line int
	// Problems are the target's own. With an error among them it is neither used nor given up.
	Problems Problems
}

// Credentials says where the target's credentials are, given the node's own kubeconfig.
func (t *Target) Credentials(nodeKubeconfig string) kubeconfig.Source {
	if problems := t.Problems.Of(Error); len(problems) > 0 {
		return kubeconfig.Source{Problem: problems[0].String()}
	}
	source := t.Kubeconfig
	source.File = cmp.Or(source.File, nodeKubeconfig)
	return source
}

// Fits reports whether the target's labels fit a selector. A malformed selector fits nothing.
func (t *Target) Fits(selector string) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(labels.Set(t.Labels))
}

// TargetRef names a target by its name or by its address. Both are empty if it names none.
type TargetRef struct {
	Name, Server string
}

// Targets is sorted by ID, and always has the default target. NewTargets makes one.
type Targets []*Target

// NewTargets adds the default target to those that are defined, if it is missing. It also gives an address of its
// own to each target that has none or shares one, so that an address never means two targets.
func NewTargets(defined ...*Target) Targets {
	all := Targets(slices.Clone(defined))
	if all.Get(DefaultTarget) == nil {
		all = append(all, &Target{ID: DefaultTarget, Cluster: Cluster{Name: DefaultTarget, Server: DefaultServer}})
	}
	uses := map[string]int{}
	for _, t := range all {
		uses[t.Server]++
	}
	for _, t := range all {
		if t.ID != DefaultTarget && (t.Server == "" || uses[t.Server] > 1) {
			t.Server = targetScheme + t.ID
		}
	}
	slices.SortFunc(all, func(a, b *Target) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Get returns the target that has an ID or a name, or nil.
func (all Targets) Get(name string) *Target {
	for _, t := range all {
		if t.ID == name || t.Name == name {
			return t
		}
	}
	return nil
}

// Find returns the target that a reference means. It returns neither a target nor an error if ref names none.
func (all Targets) Find(ref TargetRef) (*Target, error) {
	if ref.Name != "" {
		if t := all.Get(ref.Name); t != nil {
			return t, nil
		}
		return nil, all.NoSuch(ref.Name)
	}
	if ref.Server == "" {
		return nil, nil
	}
	server := strings.TrimSuffix(ref.Server, "/")
	if name, byName := strings.CutPrefix(server, targetScheme); byName && all.Get(name) != nil {
		return all.Get(name), nil
	}
	var servers []string
	for _, t := range all {
		if t.Server == server {
			return t, nil
		}
		servers = append(servers, t.Server)
	}
	return nil, fmt.Errorf("no single target has the address %q; use destination.name, or %s",
		ref.Server, suggest.Hint(server, servers))
}

// Clusters lists the targets as generators see them.
func (all Targets) Clusters() []Cluster {
	var clusters []Cluster
	for _, t := range all {
		clusters = append(clusters, t.Cluster)
	}
	return clusters
}

// NoSuch returns the error for a name that no target has.
func (all Targets) NoSuch(name string) error {
	var names []string
	for _, t := range all {
		names = append(names, t.ID)
	}
	return fmt.Errorf("no target is called %q; define it in conf.d, or %s", name, suggest.Hint(name, names))
}
