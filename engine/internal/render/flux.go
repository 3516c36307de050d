package render

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/flux"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/store/model"
)

// The files named flux*.go render a Flux Kustomization or HelmRelease as Flux's controllers would.

// FluxJob is the part of a Job that describes a Flux object.
type FluxJob struct {
	api.FluxBuild
	// Strict and OnNode are for a Kustomization, and DigestSuffix for a HelmRelease.
	Strict, DigestSuffix bool
	OnNode               api.FluxOnNode
}

// NewFluxJob returns nil if build is nil. It leaves out the settings that cannot matter, since a job that changes
// makes a chart generate its random values anew.
func NewFluxJob(build *api.FluxBuild, settings api.FluxSettings) *FluxJob {
	if build == nil {
		return nil
	}
	job := &FluxJob{FluxBuild: *build}
	job.Definition = ""
	if build.Release != nil {
		job.DigestSuffix = settings.ChartDigestSuffix && build.Release.VersionSuffix == api.DigestSuffix
	} else {
		job.Strict, job.OnNode = settings.StrictSubstitution, settings.OnNode
	}
	return job
}

// fluxRender is the render of one Flux object.
type fluxRender struct {
	*FluxJob
	// inputs is the view of the first source, through which other questions are asked too.
	inputs *files
	out    *collector
}

func buildFlux(job Job, files *files) (Output, error) {
	out := newCollector(job)
	out.beginSource(0, Source{})
	r := fluxRender{FluxJob: job.Flux, inputs: files.at(Place{}), out: out}

	var what string
	var render func() ([]*manifest.Object, error)
	if r.Release != nil {
		what, render = cmp.Or(r.Release.ChartPath, job.Sources[0].Chart), r.renderRelease
	} else {
		what, render = r.Kustomization.Path, r.renderKustomization
	}
	objects, err := render()
	if err == nil && files.failure == nil {
		err = r.collect(objects)
	}
	if err := cmp.Or(files.failure, err, files.checkPointers(out.Objects)); err != nil {
		return Output{}, fmt.Errorf("render %s: %w", what, err)
	}
	out.endSource()

	err = out.annotateCanaryTargets()
	return out.Output, err
}

// collect hands the objects to the collector, with Flux's own as children.
func (r fluxRender) collect(objects []*manifest.Object) error {
	objects, warnings, err := flux.ToChildren(objects, r.OnNode)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		r.out.warn(model.ExcludedResourceWarning, "%s", warning)
	}
	for _, o := range objects {
		if err := r.out.addObject(o); err != nil {
			return err
		}
	}
	return nil
}

// concealInputs marks the fields that hold one of the secret values which a tool was given.
func (r fluxRender) concealInputs(objects []*manifest.Object) {
	if len(r.inputs.secretInputs) == 0 {
		return
	}
	for _, o := range objects {
		secrets.ConcealValues(o, r.inputs.secretInputs)
	}
}

// addMetadata adds commonMetadata, and then the labels with which a controller says whose object it is.
// A cluster that Flux has run has these already, so taking it over changes nothing.
func (r fluxRender) addMetadata(o *manifest.Object, common api.NamespaceMetadata, labelPrefix string) {
	for key, value := range common.Labels {
		manifest.SetMetadata(o, "labels", key, value)
	}
	for key, value := range common.Annotations {
		manifest.SetMetadata(o, "annotations", key, value)
	}
	manifest.SetMetadata(o, "labels", labelPrefix+"name", r.Name)
	manifest.SetMetadata(o, "labels", labelPrefix+"namespace", r.Namespace)
}

// setRole gives an object a role, unless its annotations mean the same without one. Most objects then stay exactly as
// Flux makes them, so that taking a cluster over changes nothing.
func setRole(o *manifest.Object, role string) {
	hook := manifest.HookOf(o)
	wave, _ := manifest.WaveOf(o)

	// Only the annotations count, so the object itself need not be copied.
	withRole := &manifest.Object{}
	withRole.SetName("with-role")
	withRole.SetAnnotations(o.GetAnnotations())
	manifest.SetMetadata(withRole, "annotations", manifest.RoleAnnotation, role)
	waveWithRole, _ := manifest.WaveOf(withRole)
	if wave != waveWithRole || !reflect.DeepEqual(hook, manifest.HookOf(withRole)) {
		manifest.SetMetadata(o, "annotations", manifest.RoleAnnotation, role)
	}
}

// buildObjects runs Kustomize. An error about an object starts with origin.
func (k *kustomizeFS) buildObjects(origin string) (objects []*manifest.Object, err error) {
	err = k.build(func(value any) error {
		more, err := asObjects(origin, value)
		objects = append(objects, more...)
		return err
	})
	return objects, err
}

// asObjects returns the objects in a value that a tool has made, which may be a list.
func asObjects(origin string, value any) (objects []*manifest.Object, err error) {
	if !isObject(value) {
		return nil, fmt.Errorf("%s: not a Kubernetes object, since it has no kind; give it one", origin)
	}
	fields, _ := value.(map[string]any)
	items, isList := listItems(fields)
	if !isList {
		o := &manifest.Object{Object: fields}
		if err := checkMetadataMaps(o); err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		return []*manifest.Object{o}, nil
	}
	for _, item := range items {
		more, err := asObjects(origin, item)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func describe(o *manifest.Object) string {
	return model.ResourceKey{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}.String()
}
