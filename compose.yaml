# deploy/new-env.sh && docker compose up --build --wait. See docs/deploy.md.
name: aegis

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Services stop within 20 s.
  stop_grace_period: 30s

x-service: &service
  <<: *confined
  build: {context: ., dockerfile: deploy/docker/Dockerfile, target: services}
  init: true
  networks: [log]
  tmpfs: [/tmp, "/var/lib/aegis:uid=10001,gid=10001,mode=700"]
  depends_on:
    nats: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import http.client, sys
        monitor = http.client.HTTPConnection("127.0.0.1:9464")
        monitor.request("GET", "/readyz")
        sys.exit(monitor.getresponse().status != 200)
    interval: 10s
    timeout: 5s
    start_period: 2m

x-log: &log
  AEGIS_NATS_URL: nats://nats:4222

x-database: &database postgresql://aegis:${POSTGRES_PASSWORD:?run deploy/new-env.sh}@postgres:5432/aegis

services:
  nats:
    <<: *confined
    image: nats:2.10.27-alpine
    command: [nats-server, --config, /etc/nats/server.conf]
    # The server parses each value as configuration, hence the inner quotes.
    environment:
      NATS_NAME: nats
      NATS_LISTEN: '"0.0.0.0:4222"'
      NATS_MONITOR: '"127.0.0.1:8222"'
      NATS_STORE: '"/data"'
      NATS_PASSWORD_ADMIN: ${NATS_PASSWORD_ADMIN:?run deploy/new-env.sh}
      NATS_PASSWORD_GATEWAY: ${NATS_PASSWORD_GATEWAY:?run deploy/new-env.sh}
      NATS_PASSWORD_ORACLE: ${NATS_PASSWORD_ORACLE:?run deploy/new-env.sh}
      NATS_PASSWORD_KNOWLEDGE: ${NATS_PASSWORD_KNOWLEDGE:?run deploy/new-env.sh}
      NATS_PASSWORD_RED: ${NATS_PASSWORD_RED:?run deploy/new-env.sh}
      NATS_PASSWORD_SANDBOX: ${NATS_PASSWORD_SANDBOX:?run deploy/new-env.sh}
      NATS_PASSWORD_BLUE: ${NATS_PASSWORD_BLUE:?run deploy/new-env.sh}
      NATS_PASSWORD_EVOLVER: ${NATS_PASSWORD_EVOLVER:?run deploy/new-env.sh}
      NATS_PASSWORD_VERIFIER: ${NATS_PASSWORD_VERIFIER:?run deploy/new-env.sh}
      NATS_PASSWORD_ATTESTOR: ${NATS_PASSWORD_ATTESTOR:?run deploy/new-env.sh}
      NATS_PASSWORD_FLEET: ${NATS_PASSWORD_FLEET:?run deploy/new-env.sh}
    networks: [log]
    volumes: ["./deploy/nats:/etc/nats:ro", "nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      timeout: 5s
      start_period: 5m

  postgres:
    <<: *confined
    image: postgres:18-trixie
    user: "999:999"
    environment:
      POSTGRES_USER: aegis
      POSTGRES_DB: aegis
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/new-env.sh}
    networks: [database]
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on a Unix socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=aegis]
      interval: 5s
      timeout: 5s
      start_period: 1m

  gateway:
    <<: *service
    command: [serve, gateway, --listen, "0.0.0.0:7411", --cockpit, "0.0.0.0:7412", --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: gateway
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_GATEWAY:?run deploy/new-env.sh}
      AEGIS_DATABASE_URL: *database
      AEGIS_TOKEN: ${AEGIS_TOKEN:?run deploy/new-env.sh}
    ports: ["127.0.0.1:7411:7411", "127.0.0.1:7412:7412"]
    networks: [log, database, edge]
    depends_on: &log-and-database
      nats: {condition: service_healthy}
      postgres: {condition: service_healthy}

  oracle:
    <<: *service
    command: [serve, oracle, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: oracle
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_ORACLE:?run deploy/new-env.sh}

  knowledge:
    <<: *service
    command: [serve, knowledge, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: knowledge
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_KNOWLEDGE:?run deploy/new-env.sh}
      AEGIS_DATABASE_URL: *database
    networks: [log, database]
    depends_on: *log-and-database

  red:
    <<: *service
    command: [serve, red, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: red
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_RED:?run deploy/new-env.sh}

  blue:
    <<: *service
    command: [serve, blue, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: blue
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_BLUE:?run deploy/new-env.sh}

  evolver:
    <<: *service
    command: [serve, evolver, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: evolver
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_EVOLVER:?run deploy/new-env.sh}

  verifier:
    <<: *service
    command: [serve, verifier, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: verifier
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_VERIFIER:?run deploy/new-env.sh}

  attestor:
    <<: *service
    command: [serve, attestor, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: attestor
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_ATTESTOR:?run deploy/new-env.sh}
    tmpfs: [/tmp]
    volumes: ["attestor:/var/lib/aegis"]

  sandbox: &sandbox
    <<: *service
    build: {context: ., dockerfile: deploy/docker/Dockerfile, target: sandbox}
    command: [serve, sandbox, --device, cpu, --monitor, "0.0.0.0:9464"]
    environment:
      <<: *log
      AEGIS_NATS_USER: sandbox
      AEGIS_NATS_PASSWORD: ${NATS_PASSWORD_SANDBOX:?run deploy/new-env.sh}
    # Docker's defaults forbid the namespaces and mounts that the jail is made of.
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

  sandbox-gpu:
    <<: *sandbox
    profiles: [gpu]
    build: {context: ., dockerfile: deploy/docker/Dockerfile, target: sandbox-cuda}
    command: [serve, sandbox, --device, cuda, --monitor, "0.0.0.0:9464"]
    # NVIDIA's runtime covers part of /proc, and Linux lets the jail mount its own only beside an uncovered one.
    volumes: ["/proc:/sealed/proc"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

networks:
  log: {internal: true}
  database: {internal: true}
  # A port cannot be published from an internal network.
  edge: {}

volumes:
  nats: {}
  postgres: {}
  attestor: {}
