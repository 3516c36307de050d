apiVersion: v1
kind: Namespace
metadata:
  name: signage
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: screen
spec:
  selector:
    matchLabels: {app: screen}
  template:
    metadata:
      labels: {app: screen}
    spec:
      containers:
        - name: screen
          image: registry.example.com/screen:2.0.1
