package flux

import (
	"go.yaml.in/yaml/v3"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
)

type releaseSpec struct {
	sharedSpec
	Chart *struct {
		Kind     string         `json:"kind"`
		Metadata decode.Ignored `json:"metadata"`
		// Spec is that of a HelmChart or, if Kind says so, of an OCIRepository.
		Spec struct {
			chartFields
			ociSpec
		} `json:"spec"`
	} `json:"chart"`
	ChartRef    *reference `json:"chartRef"`
	ReleaseName string     `json:"releaseName"`
	MaxHistory  *int       `json:"maxHistory"`

	Values     api.JSON `json:"values"`
	ValuesFrom []struct {
		valuesReference
		ValuesKey  string `json:"valuesKey"`
		TargetPath string `json:"targetPath"`
		Literal    bool   `json:"literal"`
	} `json:"valuesFrom"`
	PostRenderers []struct {
		Kustomize edits `json:"kustomize"`
	} `json:"postRenderers"`
	PostRenderStrategy string `json:"postRenderStrategy"`

	Install        installSpec   `json:"install"`
	Upgrade        upgradeSpec   `json:"upgrade"`
	Test           testSpec      `json:"test"`
	Rollback       rollbackSpec  `json:"rollback"`
	Uninstall      uninstallSpec `json:"uninstall"`
	DriftDetection struct {
		Mode   string      `json:"mode"`
		Ignore ignoreRules `json:"ignore"`
	} `json:"driftDetection"`

	// These are about Helm's records and its client, which reckon does not have.
	StorageNamespace decode.Ignored `json:"storageNamespace"`
	PersistentClient decode.Ignored `json:"persistentClient"`
	WaitStrategy     decode.Ignored `json:"waitStrategy"`
}

// actionSpec has the fields that an install and an upgrade share.
type actionSpec struct {
	Timeout  api.Duration `json:"timeout"`
	Strategy struct {
		Name          string       `json:"name"`
		RetryInterval api.Duration `json:"retryInterval"`
	} `json:"strategy"`
	Remediation struct {
		Retries              int    `json:"retries"`
		RemediateLastFailure *bool  `json:"remediateLastFailure"`
		Strategy             string `json:"strategy"`

		IgnoreTestFailures decode.Ignored `json:"ignoreTestFailures"`
	} `json:"remediation"`
	CRDs                     string `json:"crds"`
	DisableWait              bool   `json:"disableWait"`
	DisableHooks             bool   `json:"disableHooks"`
	DisableOpenAPIValidation bool   `json:"disableOpenAPIValidation"`
	DisableSchemaValidation  bool   `json:"disableSchemaValidation"`
	// ServerSideApply is a boolean for an install, and a word for an upgrade.
	ServerSideApply yaml.Node `json:"serverSideApply"`

	DisableWaitForJobs   decode.Ignored     `json:"disableWaitForJobs"`
	DisableTakeOwnership decode.Unsupported `json:"disableTakeOwnership"`
}

type installSpec struct {
	actionSpec
	CreateNamespace bool `json:"createNamespace"`
	SkipCRDs        bool `json:"skipCRDs"`

	Replace decode.Ignored `json:"replace"`
}

type upgradeSpec struct {
	actionSpec
	Force bool `json:"force"`
	// CleanupOnFail is what a rollback in reckon always does.
	CleanupOnFail bool `json:"cleanupOnFail"`

	ChartNameChangeStrategy decode.Ignored     `json:"chartNameChangeStrategy"`
	PreserveValues          decode.Unsupported `json:"preserveValues"`
}

type testSpec struct {
	Enable         bool         `json:"enable"`
	Timeout        api.Duration `json:"timeout"`
	IgnoreFailures bool         `json:"ignoreFailures"`
	Filters        []struct {
		Name    string `json:"name"`
		Exclude bool   `json:"exclude"`
	} `json:"filters"`
}

type rollbackSpec struct {
	Timeout       api.Duration `json:"timeout"`
	CleanupOnFail bool         `json:"cleanupOnFail"`

	DisableWait        decode.Ignored `json:"disableWait"`
	DisableWaitForJobs decode.Ignored `json:"disableWaitForJobs"`
	DisableHooks       decode.Ignored `json:"disableHooks"`
	Recreate           decode.Ignored `json:"recreate"`
	Force              decode.Ignored `json:"force"`
	ServerSideApply    decode.Ignored `json:"serverSideApply"`
}

type uninstallSpec struct {
	Timeout             api.Duration `json:"timeout"`
	DisableHooks        bool         `json:"disableHooks"`
	DeletionPropagation string       `json:"deletionPropagation"`

	KeepHistory decode.Ignored `json:"keepHistory"`
	DisableWait decode.Ignored `json:"disableWait"`
}

func (s *releaseSpec) check(d *decode.Decoder) {
	s.sharedSpec.check(d)
	switch {
	case (s.Chart == nil) == (s.ChartRef == nil):
		d.Errorf("spec", "needs exactly one of chart and chartRef; keep or add one")
	case s.ChartRef != nil:
		require(d, "spec.chartRef.name", s.ChartRef.Name, "name an OCIRepository or a HelmChart")
	case s.Chart.Kind == ociKind:
		s.Chart.Spec.ociSpec.check(d, "spec.chart.spec")
		refuseFieldsOf(d, chartKind, "chart", "version", "sourceRef", "reconcileStrategy", "valuesFiles", "valuesFile")
	default:
		d.CheckChoice("spec.chart.kind", s.Chart.Kind, chartKind, ociKind)
		s.Chart.Spec.chartFields.check(d, "spec.chart.spec", s.Chart.Spec.Verify)
		refuseFieldsOf(d, ociKind, "url", "ref", "layerSelector", "ignore", "insecure", "suspend", "provider",
			"secretRef", "certSecretRef", "proxySecretRef")
	}

	for i, ref := range s.ValuesFrom {
		ref.check(d, decode.Item("spec.valuesFrom", i))
	}
	d.CheckChoice("spec.postRenderStrategy", s.PostRenderStrategy, "combined", "separate", "nohooks")
	d.CheckChoice("spec.driftDetection.mode", s.DriftDetection.Mode, "enabled", "warn", "disabled")
	s.DriftDetection.Ignore.check(d, "spec.driftDetection.ignore")
	s.Install.check(d, "spec.install")
	s.Upgrade.check(d, "spec.upgrade")
	propagation := s.Uninstall.DeletionPropagation
	d.CheckChoice("spec.uninstall.deletionPropagation", propagation, "background", "foreground", "orphan")
	if s.Test.Enable && s.Test.IgnoreFailures {
		d.Warnf("spec.test.ignoreFailures", "makes reckon skip the tests, since their result would change nothing; "+
			"remove it to run them")
	}
}

// refuseFieldsOf notes an error for each field of spec.chart.spec that is only for a chart of another kind.
func refuseFieldsOf(d *decode.Decoder, kind string, names ...string) {
	for _, name := range names {
		if field := "spec.chart.spec." + name; d.Has(field) {
			d.Errorf(field, "is only for a chart of the kind %s; remove it, or change spec.chart.kind", kind)
		}
	}
}

func (s actionSpec) check(d *decode.Decoder, field string) {
	d.CheckChoice(field+".crds", s.CRDs, "Skip", "Create", "CreateReplace")
	d.CheckChoice(field+".strategy.name", s.Strategy.Name, "RemediateOnFailure", "RetryOnFailure")
	d.CheckChoice(field+".remediation.strategy", s.Remediation.Strategy, "rollback", "uninstall")
	if s.Remediation.Strategy == "uninstall" {
		d.Warnf(field+".remediation.strategy", "reckon never uninstalls a release that has failed, "+
			"and rolls it back instead; remove it")
	}
	if value := s.ServerSideApply.Value; value == "false" || value == "disabled" {
		d.Warnf(field+".serverSideApply", "is ignored, since reckon always applies on the server; remove it")
	}
}
