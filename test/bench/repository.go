package main

import (
	"fmt"
	"path"
	"strings"

	"github.com/reckon-cd/reckon/test/lab"
)

const (
	configMapsPerApp     = 4
	settingsPerConfigMap = 20
)

func appName(i int) string { return fmt.Sprintf("app-%03d", i) }

func configPath(app string, n int) string { return fmt.Sprintf("apps/%s/config-%d.yaml", app, n) }

func configMap(app string, n, version int) string {
	var settings strings.Builder
	for k := range settingsPerConfigMap {
		fmt.Fprintf(&settings, "  setting-%d: value-%[1]d-of-%s\n", k, app)
	}
	const format = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s-config-%d\ndata:\n  version: \"%d\"\n%s"
	return fmt.Sprintf(format, app, n, version, &settings)
}

const workloadFile = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: APP
spec:
  replicas: 1
  selector:
    matchLabels: {app: APP}
  template:
    metadata:
      labels: {app: APP}
    spec:
      serviceAccountName: APP
      containers:
      - name: web
        image: registry.invalid/web:1.0.0
        ports: [{containerPort: 8080}]
        envFrom: [{configMapRef: {name: APP-config-0}}]
        resources:
          requests: {cpu: 0.1, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: APP
spec:
  selector: {app: APP}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Secret
metadata:
  name: APP
stringData:
  token: not-a-real-token-APP
`

const rbacFile = `apiVersion: v1
kind: ServiceAccount
metadata:
  name: APP
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: APP
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: APP
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: APP}
subjects: [{kind: ServiceAccount, name: APP}]
`

// repository returns the files of Kustomize applications of ten objects each.
// The kustomization at its top includes them all, for kubectl.
func repository(apps int, namespace string) lab.Files {
	files := lab.Files{"kustomization.yaml": "resources:\n"}
	for i := range apps {
		app := appName(i)
		kustomization := "namespace: " + namespace + "\nresources:\n"
		for n := range configMapsPerApp {
			files[configPath(app, n)] = configMap(app, n, 1)
			kustomization += "- " + path.Base(configPath(app, n)) + "\n"
		}

		folder := "apps/" + app
		files[folder+"/workload.yaml"] = strings.ReplaceAll(workloadFile, "APP", app)
		files[folder+"/rbac.yaml"] = strings.ReplaceAll(rbacFile, "APP", app)
		files[folder+"/kustomization.yaml"] = kustomization + "- workload.yaml\n- rbac.yaml\n"
		files["kustomization.yaml"] += "- " + folder + "\n"
	}
	return files
}
