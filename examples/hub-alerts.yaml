# Prometheus alert rules for a hub that is scraped by the job "reckon-hub".
# Each of a hub's servers shows the same fleet, so the rules take the maximum over them.
groups:
- name: reckon-hub
  rules:
  - alert: ReckonHubDown
    expr: max(up{job="reckon-hub"}) == 0
    for: 5m
    annotations:
      summary: "No server of the hub can show the fleet, so nothing is known of it"
  # Raise the time for sites whose link comes and goes.
  - alert: ReckonSiteStale
    expr: max by (site) (reckon_hub_site_stale) == 1
    for: 30m
    annotations:
      summary: "{{ $labels.site }} has stopped reporting; see 'reckon hub sites --stale'"
  - alert: ReckonSiteFailing
    expr: max by (site) (reckon_hub_site_failing_applications) > 0
    for: 30m
    annotations:
      summary: "{{ $labels.site }} is not in order; see 'reckon hub status --failing --site {{ $labels.site }}'"
  - alert: ReckonApplicationFailingWidely
    expr: |
      max by (app) (reckon_hub_application_sites{state="failing"})
        / sum by (app) (max by (app, state) (reckon_hub_application_sites)) > 0.1
    for: 10m
    annotations:
      summary: "{{ $labels.app }} fails at over a tenth of its sites; see 'reckon hub status {{ $labels.app }} --failing'"
  - alert: ReckonSiteRefused
    expr: max by (site) (reckon_hub_site_refused) == 1
    for: 15m
    annotations:
      summary: "A second node reports as {{ $labels.site }}; see 'reckon hub sites --site {{ $labels.site }}'"
