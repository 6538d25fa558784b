# Prometheus alerts on the metrics that hangwatchd gives node_exporter. List this file under
# rule_files in prometheus.yml.
groups:
  - name: hangwatch
    rules:
      - alert: ProcessHung
        expr: hangwatch_hung_process == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} (pid {{ $labels.pid }}) on {{ $labels.instance }}: {{ $labels.kind }}"
          description: "Run 'hangwatch show {{ $labels.pid }}' on that node."
      - alert: HangwatchStale
        expr: time() - hangwatch_updated_timestamp_seconds > 120
        labels:
          severity: warning
        annotations:
          summary: "hangwatchd on {{ $labels.instance }} has stopped updating its metrics"
