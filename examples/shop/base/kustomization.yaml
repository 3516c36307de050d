resources:
  - till.yaml
  - prices.yaml
