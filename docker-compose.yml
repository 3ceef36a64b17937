# docker compose up --build
# Simulated visitors use the service, which learns from their clicks. Set FIDSTORE_TOKEN to make callers give it.
# With a spec of your own, as in FIDSTORE_SPEC=./ads.toml, the visitors stay away.
name: fidstore

services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - redis-data:/data
    networks: [inner]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 3s
      retries: 150
    restart: unless-stopped

  service:
    build: .
    command: [serve, --learn-if-joined]
    environment:
      FIDSTORE_SPEC: /etc/fidstore/spec.toml
      FIDSTORE_STORE: redis://redis:6379
      FIDSTORE_HOST: 0.0.0.0
      FIDSTORE_ALLOW_HOST: service
      FIDSTORE_TOKEN: ${FIDSTORE_TOKEN:-}
    volumes:
      - ${FIDSTORE_SPEC:-./examples/visitors.toml}:/etc/fidstore/spec.toml:ro
    ports:
      - 127.0.0.1:8000:8000
    networks: [inner, default]
    healthcheck:
      interval: 5s
    depends_on:
      redis:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  visitors:
    build: .
    command: [demo, --visit, "http://service:8000"]
    environment:
      FIDSTORE_TOKEN: ${FIDSTORE_TOKEN:-}
    healthcheck:
      disable: true
    depends_on:
      service:
        condition: service_healthy

networks:
  inner:
    internal: true

volumes:
  redis-data:
