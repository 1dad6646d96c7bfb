# Prometheus rules. docs/operations.md says what to do about each.
groups:
  - name: belfry
    rules:
      - alert: BelfryNoBroker
        expr: absent(belfry_broker_gateways and on (instance) belfry_ready == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: No broker is serving. }
      - alert: BelfryGatewayUnlinked
        expr: belfry_gateway_linked == 0
        for: 45s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has no broker, and closes its sockets at 60 s." }
      - alert: BelfryBrokersApart
        expr: belfry_broker_peers{state="unreachable"} > 0 or belfry_broker_nats_connected == 0
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach NATS, or another broker through it." }
      - alert: BelfryThreadStuck
        expr: belfry_healthy == 0
        labels: { severity: critical }
        annotations: { summary: "A thread of {{ $labels.instance }} is stuck. Its /healthz names it." }
      - alert: BelfryLogLinesDropped
        expr: increase(belfry_log_dropped_lines_total[5m]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is dropping log lines, since stderr does not take them." }
      - alert: BelfryGatewayStalled
        expr: increase(belfry_broker_stalls_total[5m]) > 0
        labels: { severity: warning }
        annotations: { summary: A gateway stopped making progress. The broker's log names it. }
      - alert: BelfryGatewayFull
        expr: >-
          rate(belfry_gateway_overload_refusals_total[5m]) > 0
          or rate(belfry_gateway_closes_total{reason="shed"}[5m]) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is refusing or shedding sockets." }
      - alert: BelfryDeliverySlow
        expr: >-
          histogram_quantile(0.99,
          sum by (instance, le) (rate(belfry_gateway_publish_to_send_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Events take over 500 ms to leave {{ $labels.instance }}." }
      - alert: BelfryEventsDropped
        expr: >-
          sum(rate(belfry_gateway_drops_total[5m]))
          > 0.01 * sum(rate(belfry_gateway_deliveries_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Over 1% of events meet a full mailbox. }
      - alert: BelfryDatabaseFailing
        expr: rate(belfry_broker_database_seconds_count{outcome="failed"}[5m]) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Transactions are failing. }
      - alert: BelfryDatabaseRewound
        expr: increase(belfry_broker_database_rewinds_total[15m]) > 0
        labels: { severity: critical }
        annotations: { summary: The database was restored or failed over. Revocations may be lost. }
      - alert: BelfryGateFailing
        expr: rate(belfry_broker_gate_seconds_count{outcome="failed"}[5m]) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Permissions cannot be checked. }
      - alert: BelfryModeratorFailing
        expr: rate(belfry_broker_moderator_seconds_count{outcome="failed"}[5m]) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Clients cannot publish in moderated namespaces. }
      - alert: BelfryCertificateExpiring
        expr: belfry_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: { severity: warning }
        annotations: { summary: "The certificate of {{ $labels.instance }} ends within a week." }
      - alert: BelfrySettingFileBad
        expr: belfry_setting_file_ok == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.setting }} is bad on {{ $labels.instance }}, which would not start again."
      - alert: BelfrySettingsDiffer
        expr: >-
          max by (namespace, job) (belfry_broker_settings_fingerprint)
          != min by (namespace, job) (belfry_broker_settings_fingerprint)
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Brokers have different namespaces or keys. }
