resources:
  - ../base
images:
  - {name: registry.example.com/till, newTag: 1.4.0}
replicas:
  - {name: till, count: 2}
