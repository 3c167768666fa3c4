# An example Prometheus that watches three lines on two IPCs. See docs/reference/fleet.md.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: millside
    scheme: https
    # Uncomment where the IPCs' certificates come from the plant's own CA.
    # tls_config: {ca_file: plant-ca.pem}
    basic_auth:
      username: prometheus      # made on each line with `millside user add prometheus`
      password_file: millside-password
    static_configs:
      - targets: [ipc1.plant.example:8080, ipc1.plant.example:8081, ipc2.plant.example:8080]
