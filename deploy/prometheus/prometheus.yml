global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The alert StreamerDown looks for a job whose name starts with "streamer".
  - job_name: streamer
    static_configs:
      - targets: ["streamer:9742"]
  # The name resolves to each worker of the compose profile "kafka", and otherwise to nothing.
  - job_name: streamer-workers
    dns_sd_configs:
      - {names: [worker], type: A, port: 9742, refresh_interval: 10s}
