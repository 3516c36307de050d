package plan

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestWhatAFailedDryRunHoldsBack(t *testing.T) {
	valve := model.ResourceKey{Group: "plant.example.com", Kind: "Valve"}
	unknownField := func(key model.ResourceKey) DryRunFailure {
		return DryRunFailure{Key: key, Malformed: true, Staged: true, InLaterWave: true}
	}
	tests := map[string]struct {
		failure DryRunFailure
		want    PreflightAction
	}{
		"an invalid object holds the prunes":   {DryRunFailure{}, HoldPrunes},
		"an unknown field holds a staged sync": {DryRunFailure{Malformed: true, Staged: true}, Abort},
		"in any wave":                          {unknownField(key("ConfigMap", "a")), Abort},
		"unless the sync brings its schema":    {DryRunFailure{Malformed: true, Redefined: true}, Proceed},
		"or an earlier wave may":               {unknownField(valve), Proceed},
		"a port that is taken may be freed":    {DryRunFailure{Clashes: true, Prunes: true}, WaitForPrunes},
		"but not by a sync with no prune":      {DryRunFailure{Clashes: true}, HoldPrunes},
		"a denial holds the prunes":            {DryRunFailure{Transient: true, Staged: true}, HoldPrunes},
		"unless a wave comes before it":        {DryRunFailure{Transient: true, InLaterWave: true}, Proceed},
		"or the policy changes too":            {DryRunFailure{Transient: true, AdmissionChanges: true}, Proceed},
		"a namespace may yet be made":          {DryRunFailure{LacksNamespace: true, CreatesNamespace: true}, Proceed},
		"but not by itself":                    {DryRunFailure{LacksNamespace: true}, HoldPrunes},
	}
	for name, tt := range tests {
		tt.failure.Rejected = true
		check.Equal(t, name, PreflightActionFor(tt.failure), tt.want)
	}
	unknownKind := DryRunFailure{Key: valve, Staged: true, InLaterWave: true}
	check.Equal(t, "an unknown kind", PreflightActionFor(unknownKind), Abort)
}

func TestWhichStepsMayLiftARejection(t *testing.T) {
	step := func(group, kind, namespace string, wave int) model.Step {
		key := model.ResourceKey{Group: group, Kind: kind, Namespace: namespace, Name: "shop"}
		return newStep(key, model.Update, model.SyncStage, wave)
	}
	webhook := func(kind string, wave int) model.Step {
		return step("admissionregistration.k8s.io", kind+"WebhookConfiguration", "", wave)
	}
	pod := step("", "Pod", "shop", 0)
	invalid := DryRunFailure{Key: pod.ResourceKey}
	forbidden := DryRunFailure{Key: pod.ResourceKey, Transient: true}
	denied := DryRunFailure{Key: pod.ResourceKey, FromWebhook: true}
	invalidService := DryRunFailure{Key: model.ResourceKey{Kind: "Service", Namespace: "shop"}}

	tests := map[string]struct {
		other   model.Step
		failure DryRunFailure
		want    bool
	}{
		"a quota of its namespace":        {step("", "ResourceQuota", "shop", 0), forbidden, true},
		"not of another":                  {step("", "ResourceQuota", "till", 0), forbidden, false},
		"nor in a later wave":             {step("", "ResourceQuota", "shop", 1), forbidden, false},
		"nor for an invalid object":       {step("", "ResourceQuota", "shop", 0), invalid, false},
		"a LimitRange for a pod":          {step("", "LimitRange", "shop", 0), invalid, true},
		"not for a Service":               {step("", "LimitRange", "shop", 0), invalidService, false},
		"a pod's account":                 {step("", "ServiceAccount", "shop", 0), forbidden, true},
		"its namespace":                   {step("", "Namespace", "", 0), forbidden, true},
		"a webhook that has denied it":    {webhook("Validating", -1), denied, true},
		"not one that is applied after":   {webhook("Validating", 0), denied, false},
		"nor if no webhook has denied it": {webhook("Validating", -1), invalid, false},
		"a webhook that may mend it":      {webhook("Mutating", -1), invalid, true},
	}
	for name, tt := range tests {
		check.Equal(t, name, ChangesAdmission([]model.Step{tt.other, pod}, pod, tt.failure), tt.want)
	}
}
