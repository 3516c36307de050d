# Every field that goes into a stored cache key. The keys in upgrade_test.go belong to exactly this content.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: bare}
spec:
  source: {repoURL: https://git.example/site.git, path: ./shop/}
  destination: {name: in-cluster}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: empty-lists}
spec:
  source: {repoURL: https://git.example/site.git, path: shop, plugin: {}, helm: {}}
  destination: {name: in-cluster, namespace: shop}
  ignoreDifferences: []
  syncPolicy:
    syncOptions: []
    managedNamespaceMetadata: {labels: {tier: unused}}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: directory
  annotations: {reckon/secrets: "true", reckon/secret-fields: /spec/source}
spec:
  source:
    repoURL: https://git.example/site.git
    path: shop
    directory:
      recurse: true
      include: "*.yaml"
      exclude: "old/*"
      disableExtensionFilter: true
      jsonnet: {extVars: [{name: a, value: b}], tlas: [{name: c, value: "1", code: true}], libs: [vendor]}
  destination: {name: in-cluster, namespace: shop}
  ignoreDifferences:
    - {group: apps, kind: Deployment, name: till, namespace: shop, jsonPointers: [/spec/replicas]}
    - {kind: "*", jqPathExpressions: [".spec.a[]"], managedFieldsManagers: [hpa]}
  syncPolicy:
    automated: {prune: true, allowEmpty: true}
    syncOptions: [" CreateNamespace=true", Prune=confirm, ServerSideApply=true, Prune=false]
    managedNamespaceMetadata: {labels: {tier: shop}, annotations: {owner: ops}}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: helm}
spec:
  sources:
    - {repoURL: https://git.example/site.git, ref: site}
    - repoURL: oci://registry.example/charts/till
      targetRevision: 1.10
      helm:
        valueFiles: [$site/values.yaml]
        ignoreMissingValueFiles: true
        values: "a: <b>"
        valuesObject: {z: [yes, 1.10, ~], a: text}
        parameters: [{name: a, value: "1", forceString: true}]
        fileParameters: [{name: b, path: b.txt}]
        releaseName: till
        namespace: other
        kubeVersion: "1.30"
        apiVersions: [a/v1]
        skipCrds: true
        skipTests: true
        skipSchemaValidation: true
        passCredentials: true
        version: v3
  destination: {name: in-cluster, namespace: shop}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: kustomize}
spec:
  source:
    repoURL: https://git.example/site.git
    path: shop
    kustomize:
      namePrefix: a-
      nameSuffix: -b
      namespace: other
      images: ["till:2"]
      replicas: [{name: till, count: 2}]
      patches:
        - path: p.yaml
          patch: "[]"
          options: {allowNameChange: true}
          target: {group: g, version: v, kind: K, name: n, namespace: s, labelSelector: l, annotationSelector: a}
      components: [../c]
      ignoreMissingComponents: true
      commonLabels: {a: b}
      forceCommonLabels: true
      labelWithoutSelector: true
      labelIncludeTemplates: true
      commonAnnotations: {c: d}
      commonAnnotationsEnvsubst: true
      forceCommonAnnotations: true
      version: v5
      kubeVersion: "1.30"
      apiVersions: [a/v1]
  destination: {name: in-cluster}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: plugin}
spec:
  source:
    repoURL: https://git.example/site.git
    path: shop
    plugin:
      name: cue
      env: [{name: A, value: b}]
      parameters: [{name: s, string: ""}, {name: a, array: [x]}, {name: m, map: {k: v}}]
  destination: {name: in-cluster}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  goTemplate: true
  generators:
    - list: {elements: [{a: b}], values: {c: d}}
    - matrix:
        generators:
          - clusters: {selector: {matchExpressions: [{key: site, operator: In, values: [harbour]}]}}
          - git: {repoURL: https://git.example/site.git, directories: [{path: "sites/*"}]}
      selector: {matchLabels: {a: b}}
    - plugin: {configMapRef: {name: p}, input: {parameters: {a: 1}}, requeueAfterSeconds: 5}
  template: {metadata: {name: "{{.a}}"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm}
data:
  kustomize.buildOptions: --load-restrictor LoadRestrictionsNone
  resource.customizations.health.plant.example_Valve: return {status = "Healthy"}
  resource.customizations.useOpenLibs.plant.example_Valve: "true"
  resource.customizations.ignoreDifferences.all: "jsonPointers: [/spec/paused]"
