# Alert rules for Prometheus, for a job named hostctl. See page-and-metrics.md.
groups:
  - name: hostctl
    rules:
      - alert: HostctlGatewayDown
        expr: up{job="hostctl"} == 0
        for: 5m
        annotations:
          summary: "The gateway at {{ $labels.instance }} cannot be scraped"
      - alert: HostctlFiguresStale
        expr: up{job="hostctl"} == 1 unless on (instance) hostctl_snapshot_age_seconds <= 60
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} has no fresh figures: its monitor has stopped, or a driver hangs"
      - alert: HostctlServiceDown
        expr: hostctl_service_up == 0 unless on (host, service) hostctl_service_state{state="held"} == 1
        for: 15m
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} is down"
      - alert: HostctlServiceRestarting
        expr: increase(hostctl_service_restarts_total[1h]) > 5
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.host }} keeps restarting"
      - alert: HostctlGpuUnreadable
        expr: hostctl_gpu_up == 0
        for: 5m
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.host }} cannot be read"
      - alert: HostctlGpuHot
        expr: hostctl_gpu_temperature_celsius > 90
        for: 5m
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.host }} is over 90 °C"
