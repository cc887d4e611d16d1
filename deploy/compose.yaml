# One gateway:  docker compose up -d
# With Ollama:  GATEWAY_UPSTREAM=http://ollama:11434/v1 docker compose --profile ollama up -d
# For a team:   docker compose --profile team up -d balancer
name: cortexgate

x-settings: &settings
  GATEWAY_ACCESS_KEY: ${GATEWAY_ACCESS_KEY:?choose a long random key}
  GATEWAY_UPSTREAM: ${GATEWAY_UPSTREAM:-http://host.docker.internal:11434/v1}
  GATEWAY_MODE: ${GATEWAY_MODE:-}
  GATEWAY_WORKERS: ${GATEWAY_WORKERS:-}
  UPSTREAM_KEY: ${UPSTREAM_KEY:-}
  GATEWAY_UPSTREAM_KEY_ENV: ${UPSTREAM_KEY:+UPSTREAM_KEY}

x-gateway: &gateway
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  extra_hosts: ["host.docker.internal:host-gateway"]
  restart: unless-stopped
  stop_grace_period: 10m # Streams in flight finish first.
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *gateway
  profiles: [team]
  environment:
    <<: *settings
    GATEWAY_DATABASE: postgresql://gateway@postgres/gateway
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  volumes: ["team-settings:/data"]
  depends_on:
    postgres: { condition: service_healthy }

services:
  gateway:
    <<: *gateway
    environment: *settings
    ports: ["127.0.0.1:8788:8788"]
    volumes: ["home:/data"]

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]

  replica-1: *replica
  replica-2: *replica

  postgres:
    image: postgres:15
    profiles: [team]
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # The image refuses to start without one.
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gateway]
      interval: 5s

  balancer:
    image: nginx:stable-alpine
    profiles: [team]
    restart: unless-stopped
    stop_grace_period: 10m
    ports: ["127.0.0.1:8780:8780"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      # nginx looks the replicas' addresses up when it starts.
      replica-1: { condition: service_healthy, restart: true }
      replica-2: { condition: service_healthy, restart: true }

volumes:
  home:
  ollama:
  postgres:
  team-settings:
