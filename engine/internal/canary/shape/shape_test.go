package shape

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

const target = `
kind: Deployment
metadata:
  name: web
  labels: {team: a, reckon/instance: shop}
spec:
  minReadySeconds: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
      - labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: name, values: [web, other]}]}
      volumes:
      - configMap: {name: settings}
      - secret: {secretName: registry}
      - configMap: {name: absent, optional: true}
      containers:
      - name: main
        ports: [{containerPort: 80}, {containerPort: 9090}]
        envFrom: [{configMapRef: {name: settings}}]`

func parse(t *testing.T, text string) *manifest.Object {
	t.Helper()
	docs := check.Must(manifest.Split("object.yaml", []byte(text)))(t)
	content, _ := check.Must(docs[0].Value())(t).(fields)
	return &manifest.Object{Object: content}
}

// canary reads a Canary for the Deployment web. spec holds its other fields.
func canary(t *testing.T, spec string) *flagger.Canary {
	t.Helper()
	text := "spec: {targetRef: {kind: Deployment, name: web}, skipAnalysis: true, " + spec + "}"
	c := flagger.ReadCanary(check.Must(yaml.YAMLToJSON([]byte(text)))(t), "shop")
	check.OK(t, c.Problems.Err())
	return c
}

// reader serves the ConfigMap settings, its copies, and a Secret of a type that is not tracked.
func reader(t *testing.T, settings string) Read {
	return func(_, name string) (*manifest.Object, error) {
		switch name {
		case "settings", "settings-primary", "settings-for-web-primary":
			return parse(t, settings), nil
		case "registry":
			return parse(t, "type: kubernetes.io/dockerconfigjson"), nil
		}
		return nil, nil
	}
}

func targetVersion(t *testing.T) Version {
	t.Helper()
	return check.Must(VersionOf(parse(t, target), reader(t, "data: {a: b}")))(t)
}

func checksum(data []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data)) }

// equalYAML compares a value with the YAML that it should encode as.
func equalYAML(t *testing.T, what string, got any, want string) {
	t.Helper()
	encoded := check.Must(json.Marshal(got))(t)
	check.Equal(t, what, string(encoded), string(check.Must(yaml.YAMLToJSON([]byte(want)))(t)))
}

func TestWhatMakesANewVersion(t *testing.T) {
	first := targetVersion(t)
	check.Equal(t, "the tracked configs", slices.Collect(maps.Keys(first.Configs)), []string{"ConfigMap/settings"})
	check.Equal(t, "the labels", first.Labels, map[string]string{"team": "a"})

	pod := func(spec fields) fields { return nested(spec, "template", "spec") }
	parking := fields{flagger.ParkingSelector: "true"}
	tests := map[string]struct {
		edit     func(spec fields)
		settings string
		want     bool
	}{
		"a change in the template": {func(spec fields) { pod(spec)["hostname"] = "a" }, "data: {a: b}", true},
		"a change in a ConfigMap":  {func(fields) {}, "data: {a: c}", true},
		"a change of replicas":     {func(spec fields) { spec["replicas"] = int64(9) }, "data: {a: b}", false},
		"parking":                  {func(spec fields) { pod(spec)["nodeSelector"] = parking }, "data: {a: b}", false},
	}
	for name, tt := range tests {
		workload := parse(t, target)
		tt.edit(nested(workload.Object, "spec"))
		v := check.Must(VersionOf(workload, reader(t, tt.settings)))(t)
		check.Equal(t, name, string(v.Identity()) != string(first.Identity()), tt.want)
	}
}

func TestAConfigThatCannotBeReadIsAnError(t *testing.T) {
	_, err := VersionOf(parse(t, target), func(_, _ string) (*manifest.Object, error) { return nil, nil })
	check.Equal(t, "a missing ConfigMap is ErrMissingConfig", errors.Is(err, ErrMissingConfig), true)

	_, err = VersionOf(parse(t, target), func(_, _ string) (*manifest.Object, error) {
		return nil, errors.New("timeout")
	})
	check.Equal(t, "the error of a failed read", fmt.Sprint(err), "timeout")
}

func TestAPrimaryReadsBackAsTheTargetsVersion(t *testing.T) {
	c, v := canary(t, "service: {port: 80}"), targetVersion(t)
	usual, fallback := CopyKeys(c, "ConfigMap/settings")
	for _, name := range []string{usual.Name, fallback.Name} {
		copies := map[string]string{"ConfigMap/settings": name}
		primary := Primary(c, v, "v1", 2, copies, nil)[0].ApplyTo(nil, checksum)
		check.Contains(t, fmt.Sprint(primary.Object), "name:"+name, "app:web-primary", "[web-primary other]")
		check.Equal(t, "its version", PrimaryVersion(primary), "v1")
		check.Equal(t, "it is a primary", IsPrimary(primary), true)

		again := check.Must(VersionOfPrimary(primary, reader(t, "data: {a: b}")))(t)
		check.Equal(t, "the version", string(again.Identity()), string(v.Identity()))
	}
}

func TestAnAutoscalerKeepsTheReplicas(t *testing.T) {
	c := canary(t, `service: {port: 80},
		autoscalerRef: {kind: HorizontalPodAutoscaler, name: web, primaryScalerReplicas: {maxReplicas: 9}}`)
	v := targetVersion(t)
	v.Scaler = fields{"minReplicas": 1, "maxReplicas": 4}
	objects := Primary(c, v, "v1", 2, nil, nil)
	equalYAML(t, "the autoscaler", objects[1].Spec,
		`{minReplicas: 1, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web-primary}}`)

	live := objects[0].ApplyTo(nil, checksum)
	check.Equal(t, "the first replicas", Number(live, "spec", "replicas"), 2)
	nested(live.Object, "spec")["replicas"] = int64(7)
	check.Equal(t, "the write after scaling", objects[0].ApplyTo(live, checksum), nil)
}

func TestOntoWritesOnlyWhatDiffers(t *testing.T) {
	wanted := Service(canary(t, "service: {port: 80}"), targetVersion(t), "", "-primary", nil)
	tests := map[string]struct {
		edit func(live fields)
		want bool
	}{
		"nothing has changed":     {func(fields) {}, false},
		"the server adds a field": {func(o fields) { items(nested(o, "spec"), "ports")[0]["extra"] = "x" }, false},
		"someone adds a label":    {func(o fields) { nested(o, "metadata", "labels")["extra"] = "x" }, false},
		"a port has changed":      {func(o fields) { items(nested(o, "spec"), "ports")[0]["name"] = "x" }, true},
		"the selector has grown":  {func(o fields) { nested(o, "spec", "selector")["extra"] = "x" }, true},
		"a label is gone":         {func(o fields) { delete(nested(o, "metadata"), "labels") }, true},
		"the digest is gone":      {func(o fields) { delete(nested(o, "metadata"), "annotations") }, true},
	}
	for name, tt := range tests {
		live := wanted.ApplyTo(nil, checksum)
		tt.edit(live.Object)
		check.Equal(t, name, wanted.ApplyTo(live, checksum) != nil, tt.want)
	}
}

// Clusters hold these digests, so a change in one would make an upgrade write to them.
func TestDigestsAreStable(t *testing.T) {
	c := canary(t, `provider: "gatewayapi:v1", analysis: {iterations: 1, match: [{headers: {a: {prefix: b}}}]},
		service: {port: 80, portDiscovery: true, headless: true, gatewayRefs: [{name: edge}], timeout: 5s,
			match: [{uri: {regex: a+}, method: {exact: GET}}], rewrite: {uri: /}, corsPolicy: {maxAge: 1m},
			headers: {request: {add: {a: b}, remove: [c]}}, mirror: [{backendRef: {name: log}}]}`)
	v := targetVersion(t)
	copies := map[string]string{"ConfigMap/settings": "settings-primary"}
	objects := slices.Concat(Primary(c, v, "v1", 2, copies, nil), Configs(c, v, copies), []Object{
		Service(c, v, "-canary", "", nil),
		check.Must(Route(c, model.Traffic{Matched: true, Mirrored: true}, false, nil))(t),
	})

	digests := []string{checksum(v.Identity())}
	for _, o := range objects {
		digests = append(digests, manifest.Annotation(o.ApplyTo(nil, checksum), digestAnnotation))
	}
	check.Equal(t, "the digests", fmt.Sprint(digests), "[9452e056 76f6d239 adbf3b87 3ba99f2e f9cb9d59]")
}

func TestServicePorts(t *testing.T) {
	const first = "name: http, port: 80, targetPort: 80, protocol: TCP"
	tests := map[string]struct{ service, live, want string }{
		"only the named port": {"port: 80", "{}", "[{" + first + "}]"},
		"discovered ports": {
			"port: 80, portDiscovery: true", "{}",
			"[{" + first + "}, {name: tcp-main-1, port: 9090, targetPort: 9090, protocol: TCP}]",
		},
		"a node port stays": {
			"port: 80", "spec: {ports: [{port: 80, nodePort: 30080}]}", "[{" + first + ", nodePort: 30080}]",
		},
	}
	for name, tt := range tests {
		service := Service(canary(t, "service: {"+tt.service+"}"), targetVersion(t), "", "", parse(t, tt.live))
		equalYAML(t, name, service.Spec["ports"], tt.want)
	}
}

func TestRoutes(t *testing.T) {
	const (
		traefik = `provider: traefik, service: {port: 80}`
		gateway = `provider: "gatewayapi:v1", service: {port: 80, gatewayRefs: [{}]},
			analysis: {iterations: 1, match: [{headers: {beta: {exact: "1"}}}]}`
	)
	tests := map[string]struct {
		spec       string
		traffic    model.Traffic
		handedBack bool
		want       string
	}{
		"traefik leaves out a canary with no traffic": {
			spec: traefik, want: "[map[name:web-primary namespace:shop port:80 weight:100]]",
		},
		"traefik splits by weight": {
			spec: traefik, traffic: model.Traffic{Weight: 30},
			want: "weight:70] map[name:web-canary namespace:shop port:80 weight:30]",
		},
		"a route that is handed back leads to the apex": {
			spec: gateway, handedBack: true, want: "backendRefs:[map[name:web port:80 weight:100]]",
		},
		"matched requests go to the canary": {
			spec: gateway, traffic: model.Traffic{Matched: true},
			want: "web-canary port:80 weight:100]] matches:[map[headers:[map[name:beta type:Exact value:1]]",
		},
		"mirrored requests are copied to the canary": {
			spec: gateway, traffic: model.Traffic{Mirrored: true},
			want: "requestMirror:map[backendRef:map[name:web-canary port:80]]",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			route := check.Must(Route(canary(t, tt.spec), tt.traffic, tt.handedBack, nil))(t)
			check.Contains(t, fmt.Sprint(route.Spec), tt.want)
		})
	}
}

func TestNginxGetsACopyOfTheIngress(t *testing.T) {
	c := canary(t, `provider: nginx, ingressRef: {name: web}, service: {port: 80},
		analysis: {iterations: 1, match: [{headers: {cookie: {exact: beta}, x-user: {exact: me}}}]}`)
	ingress := parse(t, "spec: {rules: [{http: {paths: [{backend: {service: {name: web}}}]}}]}")

	matched := check.Must(Route(c, model.Traffic{Matched: true}, false, ingress))(t).ApplyTo(nil, checksum)
	check.Contains(t, fmt.Sprint(matched.Object),
		"service:map[name:web-canary]", "by-cookie:beta", "by-header:x-user", "by-header-value:me")

	weighted := check.Must(Route(c, model.Traffic{Weight: 30}, false, ingress))(t).ApplyTo(matched, checksum)
	check.Contains(t, fmt.Sprint(weighted.Object), "canary-weight:30")
	check.Lacks(t, fmt.Sprint(weighted.Object), "by-cookie", "by-header")

	_, err := Route(c, model.Traffic{}, false, parse(t, "spec: {defaultBackend: {service: {name: other}}}"))
	check.Fails(t, err, "does not lead to the Service web")
}

func TestRouteRefused(t *testing.T) {
	tests := map[string]bool{
		`type: Accepted, status: "True", observedGeneration: 2`:  false,
		`type: Accepted, status: "True", observedGeneration: 1`:  true,
		`type: Accepted, status: "False", observedGeneration: 2`: true,
		`type: ResolvedRefs, status: "False"`:                    false,
	}
	for condition, want := range tests {
		route := parse(t, "{metadata: {generation: 2}, status: {parents: [{conditions: [{"+condition+"}]}]}}")
		check.Equal(t, condition, RouteRefused(route) != "", want)
	}
}

func TestReadiness(t *testing.T) {
	const deployment = "kind: Deployment, spec: {replicas: 4}"
	tests := map[string]struct {
		workload, status string
		ready, stuck     bool
	}{
		"enough are available":    {deployment, "updatedReplicas: 4, availableReplicas: 2", true, false},
		"too few are available":   {deployment, "updatedReplicas: 4, availableReplicas: 1", false, false},
		"old pods remain":         {deployment, "replicas: 5, updatedReplicas: 4, availableReplicas: 2", false, false},
		"the deadline has passed": {deployment, "conditions: [{reason: ProgressDeadlineExceeded}]", false, true},
		"it is parked":            {"kind: Deployment", "", false, false},
		"the status is outdated":  {"kind: DaemonSet, metadata: {generation: 1}", "", false, false},
		"a DaemonSet is updating": {"kind: DaemonSet", "desiredNumberScheduled: 1", false, false},
		"a DaemonSet is ready":    {"kind: DaemonSet", "updatedNumberScheduled: 2, numberAvailable: 1", true, false},
	}
	for name, tt := range tests {
		ready, stuck := Readiness(parse(t, "{"+tt.workload+", status: {"+tt.status+"}}"), 50)
		check.Equal(t, name, []bool{ready, stuck}, []bool{tt.ready, tt.stuck})
	}
}

func TestWhatATargetHasDroppedLeavesThePrimary(t *testing.T) {
	c := canary(t, "service: {port: 80}, autoscalerRef: {kind: HorizontalPodAutoscaler, name: web}")
	v := targetVersion(t)
	v.Annotations = map[string]string{"note": "a"}
	v.Scaler = fields{"maxReplicas": 4, "behavior": fields{"scaleUp": fields{"selectPolicy": "Min"}}}
	before := Primary(c, v, "v1", 2, nil, nil)
	primary, scaler := before[0].ApplyTo(nil, checksum), before[1].ApplyTo(nil, checksum)
	manifest.SetMetadata(primary, "labels", "other", "kept")
	nested(primary.Object, "metadata")["managedFields"] = parse(t, `all:
- {manager: reckon-canary, fieldsV1: {"f:metadata": {"f:labels": {"f:team": {}, "f:app": {}}}}}
- {manager: flagger, fieldsV1: {"f:metadata": {"f:annotations": {"f:note": {}}}}}
- {manager: kubectl-label, fieldsV1: {"f:metadata": {"f:labels": {"f:other": {}}}}}`).Object["all"]
	check.Equal(t, "the write for the same version", before[0].ApplyTo(primary, checksum), nil)

	v.Labels, v.Annotations, v.Settings = nil, nil, nil
	delete(v.Scaler, "behavior")
	after := Primary(c, v, "v2", 2, nil, primary)
	primary = after[0].ApplyTo(primary, checksum)
	check.Equal(t, "the labels", primary.GetLabels(), map[string]string{"app": "web-primary", "other": "kept"})
	check.Equal(t, "the annotation", manifest.Annotation(primary, "note"), "")
	check.Equal(t, "minReadySeconds", Number(primary, "spec", "minReadySeconds"), 0)
	check.Equal(t, "the next write", after[0].ApplyTo(primary, checksum), nil)
	check.Lacks(t, fmt.Sprint(after[1].ApplyTo(scaler, checksum).Object), "behavior")
}
