package main

import (
	"fmt"
	"path"
	"strings"

	"github.com/reckon-cd/reckon/test/lab"
)

func appName(i int) string { return fmt.Sprintf("app-%03d", i) }

func configPath(app string, n int) string { return fmt.Sprintf("apps/%s/config-%d.yaml", app, n) }

func configMap(app string, n, version int) string {
	var settings strings.Builder
	for k := range 20 {
		fmt.Fprintf(&settings, "  setting-%d: value-%[1]d-of-%s\n", k, app)
	}
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s-config-%d\ndata:\n  version: \"%d\"\n%s", app, n, version, &settings)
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

// repository is Kustomize applications of ten objects each, and for kubectl a kustomization of them all.
func repository(apps int, namespace string) lab.Files {
	files, all := lab.Files{}, "resources:\n"
	for i := range apps {
		app, kustomization := appName(i), "namespace: "+namespace+"\nresources:\n"
		for n := range 4 {
			files[configPath(app, n)] = configMap(app, n, 1)
			kustomization += "- " + path.Base(configPath(app, n)) + "\n"
		}
		folder := "apps/" + app
		files[folder+"/workload.yaml"], files[folder+"/rbac.yaml"] = strings.ReplaceAll(workloadFile, "APP", app), strings.ReplaceAll(rbacFile, "APP", app)
		files[folder+"/kustomization.yaml"] = kustomization + "- workload.yaml\n- rbac.yaml\n"
		all += "- " + folder + "\n"
	}
	files["kustomization.yaml"] = all
	return files
}
