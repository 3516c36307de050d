package config

import (
	"time"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/engine/internal/kubeconfig"
)

// These are reckon's own kinds.
const (
	ownAPIVersion = "reckon/v1"
	targetKind    = "SyncTarget"
	upsyncKind    = "Upsync"
)

// checkOwnKind checks the kind, the version and the name of an object of one of reckon's own kinds.
func checkOwnKind(d *decode.Decoder, doc decode.Document, kind string) {
	if doc.Kind != kind {
		d.Errorf("kind", "%q is not known; did you mean %q?", doc.Kind, kind)
	}
	if doc.APIVersion != ownAPIVersion {
		d.Errorf("apiVersion", "%q is not that of reckon's %s; write %s", doc.APIVersion, kind, ownAPIVersion)
	}
	if err := api.CheckName(doc.Metadata.Name); err != nil {
		d.Errorf("metadata.name", "%v", err)
	}
}

type targetSpec struct {
	Kubeconfig         string        `json:"kubeconfig"`
	Context            string        `json:"context"`
	HeartbeatThreshold *api.Duration `json:"heartbeatThreshold"`
	Unschedulable      bool          `json:"unschedulable"`
	EvictAfter         string        `json:"evictAfter"`
}

// readTarget translates a SyncTarget.
func readTarget(d *decode.Decoder, doc decode.Document) *api.Target {
	var written struct {
		decode.TypeMeta
		Metadata decode.Metadata `json:"metadata"`
		Spec     targetSpec      `json:"spec"`
	}
	d.Decode(doc.Node, &written)
	checkOwnKind(d, doc, targetKind)
	meta, spec := doc.Metadata, written.Spec
	target := &api.Target{
		ID:            meta.Name,
		Cluster:       api.Cluster{Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations},
		Kubeconfig:    kubeconfig.Source{File: d.BesideFile(spec.Kubeconfig), Context: spec.Context},
		Unschedulable: spec.Unschedulable,
	}
	switch {
	case target.ID == api.DefaultTarget:
		target.Server = api.DefaultServer
	case spec.Kubeconfig != "":
		target.Server = target.Kubeconfig.Server()
		target.KubeconfigServer = new(target.Server)
	case spec.Context == "":
		d.Errorf("spec.kubeconfig", "is missing; name the file, or a context of the node's own kubeconfig")
	}
	if spec.HeartbeatThreshold != nil {
		target.Threshold = time.Duration(*spec.HeartbeatThreshold)
		if target.Threshold < time.Second && !d.Failed("spec.heartbeatThreshold") {
			d.Errorf("spec.heartbeatThreshold", "is under a second; write one such as 1m")
		}
	}
	if spec.EvictAfter != "" {
		at, err := time.Parse(time.RFC3339, spec.EvictAfter)
		if err != nil {
			d.Errorf("spec.evictAfter", "%q is not a moment; write one like 2027-03-14T03:10:00Z", spec.EvictAfter)
		}
		target.EvictAfter = at.UTC()
	}
	return target
}

// serverChanged reports whether a target's kubeconfig names another address than when the target was read.
func serverChanged(target *api.Target) bool {
	return target.KubeconfigServer != nil && *target.KubeconfigServer != target.Kubeconfig.Server()
}
