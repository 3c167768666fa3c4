# Example alert rules for every line that one Prometheus scrapes. See docs/reference/fleet.md.
groups:
  - name: millside
    rules:
      - alert: MillsideUnreachable
        expr: up{job="millside"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: the IPC, its network or the agent is down."

      - alert: MillsideSilent
        expr: millside_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: the agent has hung. The line runs on the PLC's own presets."

      - alert: MillsideFailure
        expr: millside_alarm{health="failure"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }} gets no setpoints: {{ $labels.reason }}."

      - alert: MillsideNeedsMaintenance
        expr: millside_alarm{health="maintenance_required"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }} needs attention: {{ $labels.reason }}."

      - alert: MillsideFallbackLeftOn
        expr: millside_fallback == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: the fallback has been on for 12 hours, from {{ $labels.channel }}."

      # Single coils leave the model as a matter of course. Many do when a sensor or the product mix has changed.
      - alert: MillsideInputsOftenBad
        expr: >
          sum by (line, instance) (increase(millside_reasons_total{reason=~"input.*|unknown_class"}[8h]))
          > 5 + 0.1 * sum by (line, instance) (increase(millside_coils_total[8h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: over a tenth of this shift's coils had inputs that the model refused."

      - alert: MillsideSlow
        expr: histogram_quantile(0.9, rate(millside_latency_seconds_bucket[2h])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: one answer in ten takes over half a second."
