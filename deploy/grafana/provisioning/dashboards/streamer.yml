apiVersion: 1
providers:
  - name: Streamer
    type: file
    options: {path: /etc/grafana/dashboards}
