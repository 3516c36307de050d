package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
)

const (
	ownAPIVersion = "reckon/v1"
	// ownScheme starts an address by which any target can be named.
	ownScheme = "reckon://"
)

// Cluster is a target, as generators and projects see it.
type Cluster struct {
	Name, Server, Project string
	Labels, Annotations   map[string]string
}

// Target is a cluster that the node looks after: a SyncTarget, or Argo CD's cluster Secret.
type Target struct {
	Cluster
	// ID is its name, but in-cluster for the default target, which a Secret may call otherwise.
	ID     string
	source kubeconfig.Source
	// found is the address that its kubeconfig had, if that was looked at.
	found *string
	// Threshold is how long it may go without a heartbeat. It is zero if not set.
	Threshold     time.Duration
	Unschedulable bool
	EvictAfter    time.Time
	File          string
	Line          int
	// With an error among its Problems it is neither used nor given up.
	Problems Problems
}

// Credentials says where the target's are, given the node's own kubeconfig.
func (t *Target) Credentials(own string) kubeconfig.Source {
	source := t.source
	if problems := t.Problems.Of(Error); len(problems) > 0 {
		return kubeconfig.Source{Problem: problems[0].String()}
	}
	source.File = cmp.Or(source.File, own)
	return source
}

func (t *Target) readdressed() bool { return t.found != nil && *t.found != t.source.Server() }

// Fits reports whether the target's labels fit a selector that has been checked.
func (t *Target) Fits(selector string) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(labels.Set(t.Labels))
}

// Targets is sorted by ID, and always has the default one.
type Targets []*Target

// Get returns the target with an ID or a name, or nil.
func (all Targets) Get(name string) *Target {
	if i := slices.IndexFunc(all, func(t *Target) bool { return t.ID == name || t.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// Clusters lists the targets for generators.
func (all Targets) Clusters() (clusters []Cluster) {
	for _, t := range all {
		clusters = append(clusters, t.Cluster)
	}
	return clusters
}

// NoSuch is the error for a name that is no target's.
func (all Targets) NoSuch(name string) error {
	var names []string
	for _, t := range all {
		names = append(names, t.ID)
	}
	return fmt.Errorf("no target is called %q; define it in conf.d, or %s", name, hint(name, names))
}

// meant returns the target that a destination names, if it names one, or else the field that is wrong.
func (all Targets) meant(d Destination) (_ *Target, field string, _ error) {
	server := strings.TrimSuffix(d.Server, "/")
	if name := cmp.Or(d.Name, strings.TrimPrefix(server, ownScheme)); name == "" || name != server && all.Get(name) != nil {
		return all.Get(name), "", nil
	} else if d.Name != "" {
		return nil, "name", all.NoSuch(name)
	}
	var servers []string
	for _, t := range all {
		if servers = append(servers, t.Server); t.Server == server {
			return t, "", nil
		}
	}
	return nil, "server", fmt.Errorf("no single target has the address %q; use destination.name, or %s", d.Server, hint(server, servers))
}

// completed adds the default target, and gives its own address to one that has none or shares one.
func (all Targets) completed() Targets {
	if all.Get(DefaultTarget) == nil {
		all = append(all, &Target{ID: DefaultTarget, Cluster: Cluster{Name: DefaultTarget, Server: DefaultServer}})
	}
	uses := map[string]int{}
	for _, t := range all {
		uses[t.Server]++
	}
	for _, t := range all {
		if t.ID != DefaultTarget && (t.Server == "" || uses[t.Server] > 1) {
			t.Server = ownScheme + t.ID
		}
	}
	slices.SortFunc(all, func(a, b *Target) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (l *loader) target(d *decoder, t *Target) {
	t.File, t.Line, t.Problems = d.file, d.lines[""], slices.Clone(d.problems)
	switch first := cmp.Or(l.Targets.Get(t.ID), l.Targets.Get(t.Name)); {
	case first == nil:
		if l.Targets = append(l.Targets, t); l.stale != nil {
			t.Problems = append(t.Problems, *l.stale)
		}
	case l.stale == nil:
		d.errorf("metadata.name", "the target %q is also defined at %s:%d; rename or remove one", t.ID, first.File, first.Line)
		first.Problems = append(first.Problems, d.problems[len(d.problems)-1])
	}
}

// checkOwn checks the head of one of reckon's own kinds.
func checkOwn(d *decoder, doc document, kind string) {
	if doc.head.Kind != kind {
		d.errorf("kind", "%q is not known; did you mean %q?", doc.head.Kind, kind)
	}
	if doc.head.APIVersion != ownAPIVersion {
		d.errorf("apiVersion", "%q is not that of reckon's %s; write %s", doc.head.APIVersion, kind, ownAPIVersion)
	}
	if err := CheckName(doc.head.Metadata.Name); err != nil {
		d.errorf("metadata.name", "%v", err)
	}
}

func decodeTarget(d *decoder, doc document) *Target {
	var parsed struct {
		typeMeta
		Metadata Metadata `json:"metadata"`
		Spec     struct {
			Kubeconfig         string    `json:"kubeconfig"`
			Context            string    `json:"context"`
			HeartbeatThreshold *Duration `json:"heartbeatThreshold"`
			Unschedulable      bool      `json:"unschedulable"`
			EvictAfter         string    `json:"evictAfter"`
		} `json:"spec"`
	}
	d.decode(doc.node, &parsed)
	checkOwn(d, doc, "SyncTarget")
	meta, s := doc.head.Metadata, parsed.Spec
	t := &Target{
		ID: meta.Name, Cluster: Cluster{Name: meta.Name, Server: DefaultServer, Labels: meta.Labels, Annotations: meta.Annotations},
		source: kubeconfig.Source{File: d.besideFile(s.Kubeconfig), Context: s.Context}, Unschedulable: s.Unschedulable,
	}
	if t.ID != DefaultTarget {
		if t.Server = ""; s.Kubeconfig != "" {
			t.Server = t.source.Server()
			t.found = new(t.Server)
		} else if s.Context == "" {
			d.errorf("spec.kubeconfig", "is missing; name the file, or a context of the node's own kubeconfig")
		}
	}
	if s.HeartbeatThreshold != nil {
		if t.Threshold = time.Duration(*s.HeartbeatThreshold); t.Threshold < time.Second && !d.failed("spec.heartbeatThreshold") {
			d.errorf("spec.heartbeatThreshold", "is under a second; write one such as 1m")
		}
	}
	var err error
	if t.EvictAfter, err = time.Parse(time.RFC3339, s.EvictAfter); err != nil && s.EvictAfter != "" {
		d.errorf("spec.evictAfter", "%q is not a moment; write one like 2027-03-14T03:10:00Z", s.EvictAfter)
	}
	t.EvictAfter = t.EvictAfter.UTC()
	return t
}
