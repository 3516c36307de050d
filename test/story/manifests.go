package story

import (
	"fmt"
	"strings"

	"github.com/reckon-cd/reckon/test/lab"
)

// These are the values of the shop's Secret: the first, that of the release, and one that is set by hand.
//
//nolint:gosec // They are made up.
const (
	Password        = "Wm4tQ9xRb7Lk"
	RotatedPassword = "Hs2vN6cYe8Pd"
	TypedPassword   = "Jq5zT3gUa1Fx"
)

func secret(value string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: till}, stringData: {key: " + value + "}}"
}

func deployment(name, version string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers: [{name: main, image: "registry.example.com/%[1]s:%[2]s"}]
`, name, version)
}

func service(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s},
  spec: {selector: {app: %[1]s}, ports: [{name: http, port: 80}]}}`, name)
}

func configMap(name, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}`, name, data)
}

const (
	selfHealing = `{automated: {prune: true, selfHeal: true}, syncOptions: [CreateNamespace=true]}`
	notHealing  = `{automated: {}, syncOptions: [CreateNamespace=true]}`
)

// spec is that of an Application on one folder of the repository.
func (s *Story) spec(at *site, path, policy string) string {
	const format = `{source: {repoURL: %q, path: %q, targetRevision: ring-%s},
  destination: {name: in-cluster, namespace: %s}, syncPolicy: %s}`
	return fmt.Sprintf(format, s.git.URL+"/site.git", path, at.ring, at.namespace, policy)
}

func (s *Story) application(at *site, name, policy string) string {
	const format = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}, spec: %s}"
	return fmt.Sprintf(format, name, s.spec(at, name, policy))
}

// firstCommit has a folder for each application. The folder platform holds a child application and a set.
func (s *Story) firstCommit() lab.Files {
	harbour := s.sites[Harbour]
	return lab.Files{
		"shop/till.yaml":    deployment("till", "1.4.0"),
		"shop/service.yaml": service("till"),
		"shop/prices.yaml":  configMap("prices", `coffee: "2.50", tea: "2.00"`),
		"shop/key.yaml":     secret(Password),
		"signage/sign.yaml": configMap("sign", "text: Open from eight"),

		"payments/gateway.yaml": deployment("gateway", "2.0.1"),
		"website/web.yaml":      strings.Join([]string{deployment("web", "7"), service("web")}, "\n---\n"),
		"website/canary.yaml": `{apiVersion: flagger.app/v1beta1, kind: Canary, metadata: {name: web},
  spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, service: {port: 80},
    analysis: {interval: 1s, iterations: 2}}}`,

		"platform/sensors.yaml": s.application(harbour, "sensors", selfHealing),
		"platform/kiosks.yaml": `{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: kiosks},
  spec: {generators: [{list: {elements: [{side: north}, {side: south}]}}],
    template: {metadata: {name: "kiosk-{{side}}"}, spec: ` + s.spec(harbour, "kiosks/{{side}}", selfHealing) + "}}}",
		"sensors/settings.yaml":   configMap("sensors", `interval: 30s`),
		"kiosks/north/kiosk.yaml": configMap("kiosk-north", "language: en"),
		"kiosks/south/kiosk.yaml": configMap("kiosk-south", "language: fr"),
	}
}

// siteFiles is the configuration of a site.
func (s *Story) siteFiles(at *site, token string) lab.Files {
	files := lab.Files{
		"hub-token": token,
		"reckon.yaml": fmt.Sprintf(`
schedules: {git: "@every 2s", cluster: "@every 2s"}
site: {name: %s, labels: {ring: %q, region: %s}}
hub: {url: %q, tokenFile: hub-token, schedule: "@every 2s"}`, at.name, at.ring, at.region, s.HubURL),
		"conf.d/shop.yaml":    s.application(at, "shop", selfHealing),
		"conf.d/signage.yaml": s.application(at, "signage", notHealing),
	}
	if at.name == Harbour {
		for _, name := range []string{"payments", "website", "platform"} {
			files["conf.d/"+name+".yaml"] = s.application(at, name, selfHealing)
		}
	}
	return files
}
