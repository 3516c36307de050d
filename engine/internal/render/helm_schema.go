package render

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/reckon-cd/reckon/store/model"
)

// validateValues checks a chart's values, and its dependencies', against their schemas.
func validateValues(c *chart.Chart, values any, out *collector) error {
	table, _ := values.(map[string]any)
	if top, ok := values.(common.Values); ok {
		table = top
	}
	if len(c.Schema) > 0 {
		if err := validate(c, table, out); err != nil {
			return err
		}
	}
	for _, dependency := range c.Dependencies() {
		if own := table[dependency.Name()]; own != nil {
			if err := validateValues(dependency, own, out); err != nil {
				return err
			}
		}
	}
	return nil
}

func validate(c *chart.Chart, values map[string]any, out *collector) error {
	const name = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.Schema))
	compiler, outside := jsonschema.NewCompiler(), &noSchemas{}
	compiler.UseLoader(outside)
	var schema *jsonschema.Schema
	if err = errors.Join(err, compiler.AddResource(name, document)); err == nil {
		schema, err = compiler.Compile(name)
	}
	if outside.asked {
		out.warn(model.RenderWarning, "the values schema of %s refers to another, which reckon does not fetch; those values are not checked", c.Name())
	}
	if err != nil && outside.asked {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s/values.schema.json: %w; correct it, or set helm.skipSchemaValidation", c.ChartFullPath(), err)
	}
	if failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); failed {
		return fmt.Errorf("its values do not fit %s/values.schema.json: %s; correct them, or set helm.skipSchemaValidation",
			c.ChartFullPath(), strings.Join(slices.Compact(slices.Sorted(slices.Values(violations(failure)))), ", "))
	}
	return nil
}

// violations words each mistake without the value, which may be a secret.
func violations(failure *jsonschema.ValidationError) (all []string) {
	for _, cause := range failure.Causes {
		all = append(all, violations(cause)...)
	}
	if len(all) > 0 {
		return all
	}
	if keyword := failure.ErrorKind.KeywordPath(); slices.Contains(keyword, "pattern") || slices.Contains(keyword, "format") {
		return []string{fmt.Sprintf("at '/%s': does not fit its %s", strings.Join(failure.InstanceLocation, "/"), keyword[0])}
	}
	return []string{failure.Error()}
}

// noSchemas answers every reference to another document with one that allows anything.
type noSchemas struct{ asked bool }

func (n *noSchemas) Load(string) (any, error) {
	n.asked = true
	return true, nil
}
