# Goes after compose.yaml, and adds NATS, a second broker and a second gateway.
# docs/scaling.md says how to start it.

x-joined: &joined
  secrets: [nats.crt]
  environment:
    BELFRY_NATS_URL: tls://belfry:${NATS_PASSWORD:?set it in deploy/.env}@nats:4222
    BELFRY_NATS_CA_FILE: /run/secrets/nats.crt

x-choosing: &choosing
  environment:
    BELFRY_BROKER: broker:7400,broker-2:7400
    BELFRY_DRAIN_SECONDS: 20

services:
  nats:
    image: nats:2.9
    restart: unless-stopped
    command: [-c, /run/secrets/nats.conf]
    secrets: [nats.conf, nats.crt, nats.key]
    environment:
      # The quotes are for NATS, which would read a leading digit as the start of a number.
      NATS_PASSWORD: '"${NATS_PASSWORD}"'

  broker: *joined
  broker-2:
    <<: *joined
    extends: { file: compose.yaml, service: broker }
    ports: !override ["127.0.0.1:7410-7412:7400-7402"]

  gateway: *choosing
  gateway-2:
    <<: *choosing
    extends: { file: compose.yaml, service: gateway }
    ports: !override ["127.0.0.1:8090-8091:8080-8081"]

secrets:
  nats.conf: { file: nats.conf }
  nats.crt: { file: nats.crt }
  nats.key: { file: nats.key }
