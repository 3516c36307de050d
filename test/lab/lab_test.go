package lab

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *Object {
	t.Helper()
	o := &Object{}
	if err := yaml.Unmarshal([]byte(text), &o.Object); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestText(t *testing.T) {
	o := parse(t, "spec: {replicas: 2, ports: [{port: 80}, {port: 443}]}")
	tests := map[string]string{
		"spec.replicas":      "2",
		"spec.ports.1.port":  "443",
		"spec.ports.0":       "map[port:80]",
		"spec.ports.2":       "",
		"spec.ports.port":    "",
		"spec.replicas.more": "",
		"status.phase":       "",
	}
	for path, want := range tests {
		if got := o.Text(path); got != want {
			t.Errorf("Text(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestTheFakeNodeRunsAPod(t *testing.T) {
	tests := map[string]struct {
		image, restartPolicy string
		// want is the phase, the Ready condition, and the state of the last container.
		want string
	}{
		"a server becomes ready":  {image: "till", restartPolicy: "Always", want: "Running True map[running:"},
		"a broken server crashes": {image: "broken", restartPolicy: "Always", want: "Running False map[waiting:"},
		"a job succeeds":          {image: "till", restartPolicy: "Never", want: "Succeeded False map[terminated:"},
		"a broken job fails":      {image: "broken", restartPolicy: "Never", want: "Failed False map[terminated:"},
		"a slow job goes on":      {image: "slow", restartPolicy: "Never", want: "Running False map[running:"},
	}
	const podFormat = `
spec: {restartPolicy: %s, containers: [{name: main, image: %s}, {name: sidecar, image: proxy}]}
status: {phase: Pending}`
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			var status Object
			text := runPod(parse(t, fmt.Sprintf(podFormat, tt.restartPolicy, tt.image)))
			if err := json.Unmarshal([]byte(text), &status.Object); err != nil {
				t.Fatal(err)
			}

			got := status.Text("phase") + " " + status.Text("conditions.0.status") + " " +
				status.Text("containerStatuses.1.state")
			if !strings.HasPrefix(got, tt.want) {
				t.Errorf("the status is %q, want %q", got, tt.want)
			}
		})
	}
}

func TestTheAuditLogReturnsEachWholeLineOnce(t *testing.T) {
	const log = `{"verb": "get", "requestURI": "/a", "user": {"username": "mine"}}
{"verb": "get", "requestURI": "/b", "user": {"username": "other"}}
{"verb": "patch", "requestURI": "/c", "user": {"username": "mine"}}
`
	audit := &auditLog{path: filepath.Join(t.TempDir(), "audit.log")}
	steps := []struct{ written, want string }{
		{written: log[:len(log)-10], want: "[get /a]"},
		{written: log, want: "[get /a patch /c]"},
		{written: log, want: "[get /a patch /c]"},
	}
	for i, step := range steps {
		if err := writeFile(audit.path, step.written); err != nil {
			t.Fatal(err)
		}
		requests, err := audit.requestsOf("mine")
		if err != nil || fmt.Sprint(requests) != step.want {
			t.Fatalf("step %d gives %v, %v; want %s", i, requests, err, step.want)
		}
	}
}
