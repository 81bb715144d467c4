# Three nodes on one machine, for trying Odraz out. See docs/install.md.
name: odraz

x-node: &node
  build: ../..
  command: [serve, --config, /etc/odraz/server.properties]
  configs:
    - source: server
      target: /etc/odraz/server.properties
  restart: unless-stopped
  stop_grace_period: 2m

services:
  odraz-1:
    <<: *node
    environment:
      NODE_ID: "1"
      HOST_PORT: "9092"
      ODRAZ_BOOTSTRAP_SERVER: 127.0.0.1:19092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:8092:8092"]
    volumes: ["data-1:/var/lib/odraz"]
  odraz-2:
    <<: *node
    environment:
      NODE_ID: "2"
      HOST_PORT: "9192"
      ODRAZ_BOOTSTRAP_SERVER: 127.0.0.1:19092
    ports: ["127.0.0.1:9192:9092", "127.0.0.1:8192:8092"]
    volumes: ["data-2:/var/lib/odraz"]
  odraz-3:
    <<: *node
    environment:
      NODE_ID: "3"
      HOST_PORT: "9292"
      ODRAZ_BOOTSTRAP_SERVER: 127.0.0.1:19092
    ports: ["127.0.0.1:9292:9092", "127.0.0.1:8292:8092"]
    volumes: ["data-3:/var/lib/odraz"]

configs:
  server:
    file: server.properties

volumes:
  data-1:
  data-2:
  data-3:
