package health

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-cd/reckon/store/model"
)

// customRules holds the rules of the custom kinds that edge sites commonly run, by group and kind. Every kind here is
// known to get a status. A kind that is only configuration, such as ServiceMonitor, must not be listed.
var customRules = map[string]map[string]func(fields) Result{
	"argoproj.io": {"Rollout": rollout},
	"bitnami.com": {"SealedSecret": decidedBy("Synced")},
	"cert-manager.io": {
		"Certificate":        certificate,
		"CertificateRequest": awaiting("Ready"),
		"ClusterIssuer":      decidedBy("Ready"),
		"Issuer":             decidedBy("Ready"),
	},
	"eventing.knative.dev": {"Broker": decidedBy("Ready"), "Trigger": decidedBy("Ready")},
	"external-secrets.io": {
		"ClusterExternalSecret": clusterExternalSecret,
		"ClusterPushSecret":     decidedBy("Ready"),
		"ClusterSecretStore":    decidedBy("Ready"),
		"ExternalSecret":        decidedBy("Ready"),
		"PushSecret":            decidedBy("Ready"),
		"SecretStore":           decidedBy("Ready"),
	},
	"gateway.networking.k8s.io": {
		"BackendTLSPolicy": awaiting("Accepted"),
		"GRPCRoute":        awaiting("Accepted"),
		"Gateway":          gateway,
		"GatewayClass":     awaiting("Accepted"),
		"HTTPRoute":        awaiting("Accepted"),
		"TCPRoute":         awaiting("Accepted"),
		"TLSRoute":         awaiting("Accepted"),
		"UDPRoute":         awaiting("Accepted"),
	},
	"kafka.strimzi.io": {
		"Kafka":             strimzi,
		"KafkaBridge":       strimzi,
		"KafkaConnect":      strimzi,
		"KafkaConnector":    strimzi,
		"KafkaMirrorMaker2": strimzi,
		"KafkaTopic":        strimzi,
		"KafkaUser":         strimzi,
	},
	"keda.sh": {"ScaledJob": scaler, "ScaledObject": scaler},
	"monitoring.coreos.com": {
		"Alertmanager":    prometheus,
		"Prometheus":      prometheus,
		"PrometheusAgent": prometheus,
		"ThanosRuler":     prometheus,
	},
	"operator.knative.dev": {"KnativeEventing": awaiting("Ready"), "KnativeServing": awaiting("Ready")},
	"postgresql.cnpg.io":   {"Cluster": postgresCluster},
	"serving.knative.dev": {
		"Configuration": decidedBy("Ready"),
		"DomainMapping": decidedBy("Ready"),
		"Revision":      decidedBy("Ready"),
		"Route":         decidedBy("Ready"),
		"Service":       decidedBy("Ready"),
	},
}

func customRule(kind schema.GroupKind) func(fields) Result {
	if rule, ok := customRules[kind.Group][kind.Kind]; ok {
		return rule
	}
	// Crossplane's providers define thousands of kinds, in a group for each cloud service.
	if strings.HasSuffix(kind.Group, ".crossplane.io") || strings.HasSuffix(kind.Group, ".upbound.io") {
		return crossplane
	}
	return conventional
}

// unreported is the result for a kind that gives a sign of health, and has given none yet.
var unreported = Result{Health: model.Progressing, Message: "no controller has reported its health", MayLast: true}

// awaiting returns the rule for a kind that follows the conventions, and is not Healthy without one of some conditions.
func awaiting(conditionTypes ...string) func(fields) Result {
	return func(o fields) Result {
		sign := signOf(o)
		if sign == healthy && !conditionsOf(o).hasTrue(conditionTypes) {
			return unreported
		}
		return cmp.Or(sign, unreported)
	}
}

// decidedBy returns the rule for a kind whose controller makes a condition false only if it has failed, whatever
// reason it gives.
func decidedBy(conditionType string) func(fields) Result {
	return func(o fields) Result {
		conditions := conditionsOf(o)
		return cmp.Or(
			suspension(o, conditions),
			staleness(o, conditions),
			degradedIf(o.condition(conditionType).isFalse(), o.condition(conditionType)),
			awaiting(conditionType)(o),
		)
	}
}

// degradedIf returns Degraded with the message of a condition if a test holds, and otherwise noSign.
func degradedIf(holds bool, c fields) Result {
	if holds {
		return degraded("%s", newCondition(c))
	}
	return noSign
}
