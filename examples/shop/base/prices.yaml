apiVersion: v1
kind: ConfigMap
metadata:
  name: prices
data:
  coffee: "2.80"
  tea: "2.20"
