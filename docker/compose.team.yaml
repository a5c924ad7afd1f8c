name: runic-team

x-replica: &replica
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    # The password stays out of the URL, so that it may hold any character.
    RUNIC_STORE: postgresql://runic@postgres/runic
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    RUNIC_ADMIN_TOKEN: ${RUNIC_ADMIN_TOKEN:?set it to a long random secret}
    # The API key that access tokens spend. Without it, callers bring their own keys.
    RUNIC_UPSTREAM_KEY: ${RUNIC_UPSTREAM_KEY:-}
  depends_on:
    postgres:
      condition: service_healthy
  # On SIGTERM calls under way get 30 s, and queued writes 5 s more. Docker would kill it after 10.
  stop_grace_period: 45s
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  runic-1:
    <<: *replica
    ports:
      - "127.0.0.1:8790:8790"

  runic-2:
    <<: *replica
    ports:
      - "127.0.0.1:8791:8790"

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: runic
      POSTGRES_DB: runic
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image sets up a new database, its server answers on a socket alone.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=runic"]
      interval: 5s
      start_period: 30s
    stop_grace_period: 60s
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]

volumes:
  database:
