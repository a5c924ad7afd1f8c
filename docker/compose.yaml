name: runic

services:
  runic:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - "127.0.0.1:8790:8790"
    environment:
      # Without it, each API key can still read its own totals, and nobody can read everyone's.
      RUNIC_ADMIN_TOKEN: ${RUNIC_ADMIN_TOKEN:-}
    volumes:
      - data:/data
    # On SIGTERM the proxy gives calls under way 30 s to finish. Docker's default would kill it after 10.
    stop_grace_period: 40s
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
