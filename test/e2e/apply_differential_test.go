package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

// drawing makes random manifests, all with the name "till".
type drawing struct{ *rand.Rand }

func (d drawing) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

// maybe returns one of some fields of a flow mapping, or none.
func (d drawing) maybe(fields ...string) string {
	if i := d.IntN(len(fields) + 1); i < len(fields) {
		return fields[i] + ", "
	}
	return ""
}

func (d drawing) object(apiVersion, kind, content string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: till, %s%s}, %s}\n", apiVersion, kind,
		d.maybe("labels: {tier: one}", "labels: {tier: two, team: one}"), d.maybe("annotations: {note: one}"), content)
}

func (d drawing) podSpec() string {
	container := d.maybe("env: [{name: A, value: one}]", "env: [{name: B, value: one}, {name: A, value: two}]",
		"env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]") +
		d.maybe("ports: [{name: http, containerPort: 8080}]", "ports: [{name: http, containerPort: 9090}]") +
		d.maybe("livenessProbe: {httpGet: {port: 8080}}", "livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5}",
			"livenessProbe: {exec: {command: [check]}}") +
		d.maybe("resources: {limits: {memory: 1Gi}}", "resources: {requests: {cpu: 100m}}")
	return d.maybe("serviceAccountName: one", "serviceAccountName: two") +
		d.maybe("nodeSelector: {disk: one}", "terminationGracePeriodSeconds: 5") +
		d.maybe("volumes: [{name: data, emptyDir: {}}]", "volumes: [{name: data, configMap: {name: one}}]",
			"volumes: [{name: data, secret: {secretName: one}}]") +
		fmt.Sprintf("containers: [{%sname: main, image: %s}]", container, d.oneOf("'till:1'", "'till:latest'"))
}

func (d drawing) workload(kind, fields string) string {
	const format = "spec: {%sselector: {matchLabels: {app: till}}, " +
		"template: {metadata: {labels: {app: till}}, spec: {%s}}}"
	return d.object("apps/v1", kind, fmt.Sprintf(format, fields+d.maybe("minReadySeconds: 5"), d.podSpec()))
}

func (d drawing) service() string {
	spec := d.maybe("type: NodePort", "type: LoadBalancer", "type: NodePort, externalTrafficPolicy: Local",
		"type: ExternalName, externalName: till.example") +
		d.maybe("sessionAffinity: ClientIP") + d.maybe("selector: {app: one}") +
		d.oneOf("ports: [{name: http, port: 80}]", "ports: [{name: http, port: 81}]",
			"ports: [{name: http, port: 80, targetPort: web}, {name: admin, port: 90}]")
	return d.object("v1", "Service", "spec: {"+spec+"}")
}

// version returns a manifest for each resource.
func (d drawing) version() map[string]string {
	keys := func() string { return "{" + d.maybe("a: one", "a: two") + d.maybe("b: one") + "c: one}" }
	const cronJob = "spec: {%sschedule: '0 0 30 2 *', " +
		"jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s}}}}}"
	return map[string]string{
		"configmaps": d.object("v1", "ConfigMap", "data: "+keys()),
		"secrets":    d.object("v1", "Secret", "stringData: "+keys()),
		"services":   d.service(),
		"cronjobs":   d.object("batch/v1", "CronJob", fmt.Sprintf(cronJob, d.maybe("suspend: true"), d.podSpec())),
		"deployments": d.workload("Deployment", d.maybe("replicas: 2")+
			d.maybe("strategy: {type: Recreate}", "strategy: {rollingUpdate: {maxSurge: 1}}")),
		"daemonsets": d.workload("DaemonSet", d.maybe("updateStrategy: {type: OnDelete}")),
	}
}

// editByHand changes the values of some of a manifest's fields in the live object, and adds none.
func (s *site) editByHand(d drawing, resource string) {
	s.Helper()
	replacer := strings.NewReplacer(
		`"one"`, d.oneOf(`"one"`, `"edited"`), `"port":80,`, d.oneOf(`"port":80,`, `"port":83,`),
		`"minReadySeconds":5`, `"minReadySeconds":7`, `"containerPort":9090`, `"containerPort":9093`)
	content := check.Must(json.Marshal(contentOf(s.live(resource + "/till"))))(s)
	s.edit(resource+"/till", replacer.Replace(string(content)))
}

// contentOf returns an object without its status, and with no metadata but the labels and annotations from git.
func contentOf(o *lab.Object) map[string]any {
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	delete(labels, "reckon/instance")
	for key := range annotations {
		if key != "note" {
			delete(annotations, key)
		}
	}
	content := o.DeepCopy().Object
	delete(content, "status")
	metadata := map[string]any{}
	for name, values := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		if len(values) > 0 {
			metadata[name] = values
		}
	}
	content["metadata"] = metadata
	return content
}

// withoutAllocations returns the content of an object, less the addresses and ports that the server picks.
func (s *site) withoutAllocations(o *lab.Object) string {
	content := contentOf(o)
	for _, name := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		unstructured.RemoveNestedField(content, "spec", name)
	}
	ports, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "ports")
	list, _ := ports.([]any)
	for _, port := range list {
		fields, _ := port.(map[string]any)
		delete(fields, "nodePort")
	}
	return string(check.Must(json.Marshal(content))(s))
}

// The API server is the judge: whatever came before, a synced object is as if it had just been created.
// RECKON_SEED draws other histories.
func TestASyncedObjectEqualsAFreshOne(t *testing.T) {
	const versions = 6
	for _, former := range []string{"helm", "kubectl-client-side-apply", "kustomize-controller", "argocd-controller"} {
		t.Run(former, func(t *testing.T) {
			s := newSite(t)
			_, random := check.Torture(t)
			d := drawing{random}
			for resource, manifest := range d.version() {
				if strings.HasSuffix(former, "-controller") {
					s.applyAs(former, resource+"/till", manifest)
				} else {
					s.ok(s.cluster.Create(t.Context(), s.apiPath(resource), former, manifest))
				}
			}
			s.app("shop", observeOnly)
			for range versions {
				version := d.version()
				s.checkSyncMakesFresh(version)
				for _, resource := range []string{"configmaps", "cronjobs", "deployments", "services"} {
					if d.IntN(2) == 0 {
						s.editByHand(d, resource)
					}
				}
			}
		})
	}
}

func (s *site) checkSyncMakesFresh(version map[string]string) {
	s.Helper()
	var files []string
	before := map[string]string{}
	for resource, manifest := range version {
		files = append(files, "shop/"+resource+".yaml", "---\n"+manifest)
		before[resource] = s.withoutAllocations(s.live(resource + "/till"))
	}
	s.commit(files...)
	s.run("sync shop")

	for resource, manifest := range version {
		renamed := "---\n" + strings.Replace(manifest, "name: till", "name: fresh", 1)
		fresh := s.withoutAllocations(check.Must(s.cluster.DryRunCreate(s.Context(), s.apiPath(resource), renamed))(s))
		if live := s.withoutAllocations(s.live(resource + "/till")); live != fresh {
			s.Fatalf("before: %s\ngit:    %slive:   %s\nfresh:  %s", before[resource], manifest, live, fresh)
		}
	}
	s.run("refresh shop --hard")
	check.Equal(s, "the sync status", string(s.status("shop").Sync), "Synced")
}
