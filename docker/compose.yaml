name: runic

services:
  runic:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - "127.0.0.1:8790:8790"
    environment:
      # Without it, Runic makes one: `docker compose exec runic runic open --print` shows it.
      RUNIC_ADMIN_TOKEN: ${RUNIC_ADMIN_TOKEN:-}
    volumes:
      - data:/data
    # On SIGTERM calls under way get 30 s, and queued writes 5 s more. Docker would kill it after 10.
    stop_grace_period: 45s
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
