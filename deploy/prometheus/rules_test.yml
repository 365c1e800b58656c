# promtool test rules rules_test.yml
# The text of the alerts, as the person on call gets it. tests/classifier/metrics/test_alerts.py has the cases for when they fire.
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [faultside-faults, faultside-budget, faultside-changes, faultside-health]

tests:
  - name: a bad release pages, and opens a ticket that names it
    interval: 1m
    input_series:
      - series: faultside_service_first_seen_timestamp_seconds{service="a&b shop"}
        values: 0x12
      - series: faultside_runs_total{service="a&b shop", outcome="ok", fault_side="none"}
        values: 0+10x6 60x5
      - series: faultside_runs_total{service="a&b shop", outcome="failed", fault_side="harness"}
        values: 0x9 10 15 20
      - series: faultside_release_first_seen_timestamp_seconds{service="a&b shop", version="1.0"}
        values: 0x12
      - series: faultside_release_first_seen_timestamp_seconds{service="a&b shop", version="1.1+7"}
        values: _x10 600x2
      - series: faultside_release_runs_total{service="a&b shop", version="1.0", outcome="ok", fault_side="none"}
        values: 0+10x6 60x5
      - series: faultside_release_runs_total{service="a&b shop", version="1.1+7", outcome="failed", fault_side="harness"}
        values: _x10 10 15 20
      - series: faultside_failed_runs_total{service="a&b shop", version="1.1+7", fault_side="harness", mode="tool.mistranslation"}
        values: _x10 9 14 19
      - series: faultside_failed_runs_total{service="a&b shop", version="1.1+7", fault_side="harness", mode="tool.crash"}
        values: _x10 1 1 1
    alert_rule_test:
      - alertname: FaultsideHarnessFaults
        eval_time: 9m
        exp_alerts: []
      - alertname: FaultsideHarnessFaults
        eval_time: 12m
        exp_alerts:
          - exp_labels: {service: a&b shop, fault_side: harness, severity: page, owner: harness, slo: "0.99"}
            exp_annotations:
              summary: The harness is failing runs of a&b shop
              description: >-
                The harness failed 25% of recent runs of a&b shop; the SLO allows 1%.
                Top mode: tool.mistranslation. Top version: 1.1+7.
              runbook_url: http://localhost:4318/runbook#faultsideharnessfaults
              runs_url: http://localhost:4318/runs?service=a%26b+shop&side=harness&mode=tool.mistranslation
              flaws_url: http://localhost:4318/flaws?service=a%26b+shop&since=6h
      - alertname: FaultsideReleaseRegression
        eval_time: 12m
        exp_alerts:
          - exp_labels: {service: a&b shop, version: 1.1+7, fault_side: harness, severity: ticket, owner: harness}
            exp_annotations:
              summary: Version 1.1+7 of a&b shop fails more than the versions before it
              description: >-
                100% of the runs of version 1.1+7 of a&b shop failed on the harness side. Top mode: tool.mistranslation.
              runbook_url: http://localhost:4318/runbook#faultsidereleaseregression
              runs_url: http://localhost:4318/runs?service=a%26b+shop&side=harness&version=1.1%2B7
      - alertname: FaultsideDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, owner: faultside}
            exp_annotations:
              summary: faultside is down
              description: No classifier is reading the log, so no run is counted and no harness fault can page.
              runbook_url: http://localhost:4318/runbook#faultsidedown
