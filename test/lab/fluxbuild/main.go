// Command fluxbuild prints the objects that Flux's own library builds for a Kustomization, one to a line in JSON.
// It takes the file of the Kustomization, and works on the source in the current folder, which it changes.
//
// It is a module of its own, because that library would bring controller-runtime into reckon's.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func main() {
	if err := build(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func build(file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var definition unstructured.Unstructured
	if err := yaml.Unmarshal(data, &definition.Object); err != nil {
		return err
	}
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	path, _, _ := unstructured.NestedString(definition.Object, "spec", "path")
	strategy, _, _ := unstructured.NestedString(definition.Object, "spec", "postBuild", "substituteStrategy")

	folder := filepath.Join(root, path)
	if _, err := kustomize.NewGenerator(root, definition).WriteFile(folder); err != nil {
		return err
	}
	built, err := kustomize.SecureBuild(root, folder, false)
	if err != nil {
		return err
	}
	for _, resource := range built.Resources() {
		// A dry run reads no ConfigMap from a cluster. The resource is changed in place.
		_, err := kustomize.SubstituteVariables(context.Background(), nil, definition, resource,
			kustomize.SubstituteWithDryRun(true), kustomize.SubstituteWithStrict(true),
			kustomize.SubstituteWithAlways(strategy == "Always"))
		if err != nil {
			return err
		}
		line, err := resource.MarshalJSON()
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", line)
	}
	return nil
}
