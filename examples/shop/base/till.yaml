apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
spec:
  replicas: 1
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      containers:
        - name: till
          image: registry.example.com/till
          ports: [{containerPort: 8080}]
          envFrom: [{configMapRef: {name: prices}}]
---
apiVersion: v1
kind: Service
metadata:
  name: till
spec:
  selector: {app: till}
  ports: [{port: 80, targetPort: 8080}]
