# Example alert rules for every line that one Prometheus scrapes. See docs/reference/fleet.md.
# They name no fault. They choose from millside_fault, which is the agent's own fault table.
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
        expr: >
          millside_alarm{health="failure"} == 1
          or (millside_alarm == 1 and on (instance, reason) millside_fault{effect="no answer", scope!="this coil"})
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

      - alert: MillsideAlarmLeftStanding
        expr: >
          millside_alarm == 1
          and on (instance, reason) millside_fault{health=~"out_of_specification|function_check", scope!="this coil"}
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: {{ $labels.reason }} has stood for 12 hours."

      - alert: MillsideCoilsRefused
        expr: >
          sum by (line, instance) (
            increase(millside_reasons_total{source="none"}[3h])
            and on (instance, reason) millside_fault{health!="good"})
          > 2 + 0.5 * sum by (line, instance) (increase(millside_coils_total[3h]))
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.line }}: faults have left most coils of the last three hours with no setpoint."

      # Also where each coil is passed over for a harmless reason, such as its kind.
      - alert: MillsideNoSetpoints
        expr: >
          sum by (line, instance) (increase(millside_coils_total{source="none"}[1d])) > 10
          unless sum by (line, instance) (increase(millside_coils_total{source!="none"}[1d])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: no coil has had a setpoint for a day."

      # Single coils leave the model as a matter of course. Many do when a sensor or the product mix has changed.
      - alert: MillsideInputsOftenBad
        expr: >
          sum by (line, instance) (
            increase(millside_reasons_total[8h])
            and on (instance, reason) millside_fault{health!="good", scope="this coil"})
          > 5 + 0.1 * sum by (line, instance) (increase(millside_coils_total[8h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: over a tenth of this shift's coils had a fault of their own."

      - alert: MillsideSlow
        expr: histogram_quantile(0.9, rate(millside_latency_seconds_bucket[2h])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.line }}: one answer in ten takes over half a second."
