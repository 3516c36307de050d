apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: signage
  annotations:
    reckon/git-schedule: "@every 4s"
spec:
  project: default
  source:
    repoURL: https://git.example.com/site.git
    targetRevision: main
    path: signage
  destination:
    name: in-cluster
    namespace: signage
  syncPolicy:
    automated: {prune: true, selfHeal: true}
