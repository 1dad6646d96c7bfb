# Belfry on one host. docs/operations.md says how to start it.
name: belfry

x-belfry: &belfry
  image: belfry:0.1.0
  build: { context: .., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: belfry
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
    volumes: ["data:/var/lib/postgresql/data"]

  # It waits for the database by itself, as the gateway does for it.
  broker:
    <<: *belfry
    command: [belfry-broker]
    depends_on: [postgres]
    environment:
      BELFRY_LISTEN: 0.0.0.0:7400
      BELFRY_ADMIN_LISTEN: 0.0.0.0:7401
      BELFRY_HTTP_LISTEN: 0.0.0.0:7402
      BELFRY_API_KEYS: ${API_KEYS:?set it in deploy/.env}
      BELFRY_GATEWAY_KEY: ${GATEWAY_KEY:?set it in deploy/.env}
      BELFRY_DATABASE_URL: postgres://belfry:${DATABASE_PASSWORD}@postgres:5432/belfry
    ports: ["127.0.0.1:7400-7402:7400-7402"]

  gateway:
    <<: *belfry
    command: [belfry-gateway]
    depends_on: [broker]
    environment:
      BELFRY_LISTEN: 0.0.0.0:8080
      BELFRY_ADMIN_LISTEN: 0.0.0.0:8081
      BELFRY_BROKER: broker:7400
      BELFRY_GATEWAY_KEY: ${GATEWAY_KEY}
      BELFRY_JWT_SECRET: ${JWT_SECRET:?set it in deploy/.env}
      # With one gateway, sockets have nowhere to drain to.
      BELFRY_DRAIN_DELAY_SECONDS: 0
      BELFRY_DRAIN_SECONDS: 0
      BELFRY_ALLOWED_ORIGINS: ${ALLOWED_ORIGINS:-}
    ports: ["127.0.0.1:8080-8081:8080-8081"]

volumes:
  data:
