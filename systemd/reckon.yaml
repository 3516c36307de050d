# reckon's settings. Each is optional, and an edit takes effect at once.
# Applications go in conf.d. 'reckon validate' checks both.

# Found by itself for k3s, RKE2, k0s, MicroK8s and MicroShift.
#kubeconfig: /etc/rancher/k3s/k3s.yaml

#schedules:
#  git: "@every 1m"
#  cluster: "@every 30s"
#  secrets: "@every 10m"

# React to changes in the cluster between polls.
#watch: true

# With true, sources come from imported bundles and local paths only.
#offline: false

#history: {detail: 7d, keep: 400d, maxSize: 256Mi}

# Files of SSH or OpenPGP public keys. With keys, each commit, tag and bundle must
# be signed. bundleKeys are for bundles alone.
#trust:
#  keys: []
#  bundleKeys: []

# Signed *.bundle files here, or up to two folders below, are imported by themselves.
#dropFolder: /media
# With true, such a bundle may also bring and change Applications.
#dropFolderApps: false

# Serve the images that bundles bring. Then run 'reckon registry configure'.
#registry: {listen: "127.0.0.1:5050"}

# For 'reckon bundle create --images': images that no manifest shows, and globs of those that come another way.
#images: {extra: [], skip: []}

# Fetch git, charts and images from the site's own servers. The longest prefix wins.
#mirrors:
#- {from: "https://github.com/", to: "https://git.site.example/"}

# Who this node is in a fleet. The name is the host's unless set.
#site: {name: harbour-12, labels: {ring: "1"}}

# Report to a hub. With a token and no url, 'reckon export' writes the reports to a file.
#hub: {url: "https://hub.example.com:8443", tokenFile: hub-token, schedule: "@every 1m"}

# Serve /metrics and /healthz.
#metrics: {listen: "127.0.0.1:9464"}

# Post each change of state. They are queued while the link is down.
#notifications:
#- url: https://hooks.example.com/reckon

# Hosts outside the cluster that an address from git may name.
#allowHosts: []

# Chart repositories whose index has wrong digests, and is to be used all the same.
#ignoreIndexDigests: []

# The Prometheus of canaries that name none.
#canary: {metricsServer: "http://prometheus.monitoring:9090"}

# Where placeholders and SOPS files get their values.
#secrets:
#  vault: {address: "https://vault.example.com", tokenFile: vault-token}
#  ageKeyFile: age.key

# What the plugins of conf.d get besides PATH, and how long any plugin may take.
#plugins: {env: [], timeout: 90s}
