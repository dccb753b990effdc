# For `promtool test rules`.
rule_files: [../coordinator/server/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'poolshift_leader', values: '1 1 1'}
      - {series: 'poolshift_moves{state="needs-attention"}', values: '0 0 1'}
      - {series: 'poolshift_guest_suspended_seconds{host="h"}', values: '0.3 0.3 20'}
      - {series: 'poolshift_findings{severity="critical"}', values: '0 0 2'}
    promql_expr_test:
      - {expr: 'count(ALERTS) or vector(0)', eval_time: 1m, exp_samples: [{labels: '{}', value: 0}]}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 2m, exp_samples: [{labels: '{}', value: 3}]}
