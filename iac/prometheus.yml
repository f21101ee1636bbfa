# Sends all that a Prometheus scrapes to a local silt. Beside this file:
#
#   silt token > silt-token
#   prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: prometheus
    static_configs:
      - targets: ["127.0.0.1:9090"]

remote_write:
  - url: http://127.0.0.1:4318/api/v1/write
    authorization:
      credentials_file: silt-token
    send_exemplars: true
    send_native_histograms: true
    queue_config:
      # Each request is one PUT, so larger requests cost less.
      max_samples_per_send: 10000
      capacity: 30000
