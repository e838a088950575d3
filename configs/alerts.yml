# Prometheus alert rules. Name this file under rule_files, and call the scrape job "streamsr".
groups:
  - name: streamsr
    rules:
      - alert: StreamsrDown
        expr: up{job="streamsr"} == 0 or absent(up{job="streamsr"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "streamsr does not answer"}
      - alert: StreamsrUnhealthy
        expr: streamsr_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "streamsr cannot store events, or cannot start its cameras; /healthz says which"}
      - alert: StreamsrJournalDamaged
        expr: streamsr_damaged_journals > 0
        labels: {severity: warning}
        annotations: {summary: "A damaged journal was set aside; check the disk, then move the file out of the data folder"}
      - alert: StreamsrJournalLost
        expr: streamsr_lost_journals > 0
        labels: {severity: warning}
        annotations: {summary: "The journal was deleted or replaced while streamsr ran, and a new one was started"}
      - alert: StreamsrAlertsUndelivered
        expr: streamsr_notifications_stranded > 0 or increase(streamsr_notifications_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "Alerts have no target any more, or were dropped; the log names the rule"}
      - alert: StreamsrConfigRefused
        expr: streamsr_config_loaded == 0
        labels: {severity: warning}
        annotations: {summary: "The config was not reloaded, and would stop the next start"}
      - alert: StreamsrCameraOffline
        expr: streamsr_camera_online == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} is offline"}
      - alert: StreamsrCameraBlind
        expr: streamsr_camera_blind == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} shows a black, blank or frozen picture"}
      - alert: StreamsrCameraUnsteady
        expr: increase(streamsr_events_total{type="camera.offline"}[30m]) > 10
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} keeps going offline"}
      - alert: StreamsrOverloaded
        expr: rate(streamsr_dropped_frames_total[5m]) > 0.05 * rate(streamsr_frames_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Camera {{ $labels.camera }} drops frames for want of CPU"}
      - alert: StreamsrTargetDown
        expr: streamsr_target_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Alerts of {{ $labels.rule }} are not reaching {{ $labels.target }}"}
      - alert: StreamsrWatchlistRefused
        expr: streamsr_watchlist_loaded == 0
        labels: {severity: warning}
        annotations: {summary: "The list of {{ $labels.rule }} is broken, and the old one is in use"}
