# A trial fleet on one machine, with simulated sensors and the TLS and ACLs of a real one.
#   docker compose -f deploy/compose.yaml up --build --detach --scale agent=10
#   docker compose -f deploy/compose.yaml exec coordinator fleetfit status -c coordinator.toml
name: fleetfit

x-confined: &confined
  user: "1883:1883"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *confined
  image: fleetfit:local
  pull_policy: never
  init: true
  restart: unless-stopped
  depends_on:
    broker: {condition: service_started}

services:
  setup:
    <<: *confined
    image: fleetfit:local
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [sh, /opt/demo/setup.sh, /fleet, /nodes, broker, "8883", 0.0.0.0]
    volumes: ["gateway:/fleet", "broker:/fleet/broker", "nodes:/nodes"]

  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0.21
    command: [mosquitto, -c, /fleet/broker/mosquitto.conf]
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}
    volumes: ["broker:/fleet/broker:ro"]
    ports: ["127.0.0.1:8883:8883", "127.0.0.1:8884:8884"]

  coordinator:
    <<: *service
    command: [fleetfit, coordinator, --config, /fleet/coordinator.toml]
    ports: ["127.0.0.1:8642:8642"]
    volumes: ["gateway:/fleet", "broker:/fleet/broker"]

  agent:
    <<: *service
    command: [sh, /opt/demo/agent.sh, /nodes]
    volumes: ["nodes:/nodes"]
    deploy:
      replicas: 4

volumes:
  gateway:
  broker:
  nodes:
