# Longwatch with PostgreSQL. docs/containers.md says how to start it.

services:
  longwatch:
    build: .
    # Longwatch knows a machine by its name, which must not change when the container is replaced.
    hostname: longwatch
    restart: unless-stopped
    # It waits for the submits in flight, which can take 305 s at the most.
    stop_grace_period: 320s
    depends_on:
      postgres:
        condition: service_healthy
    # Your own LONGWATCH_* settings go in this file.
    env_file: .env
    environment:
      LONGWATCH_DATABASE_URL: postgres://longwatch@postgres/longwatch
      # Apart from the URL, so that no character in it has to be escaped.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put a password of your own in .env}
    # It speaks plain HTTP, so other machines reach it through a proxy with TLS.
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  postgres:
    image: postgres:17
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256mb
    environment:
      POSTGRES_USER: longwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a password of your own in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that only sets the database up listens on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, longwatch]
      interval: 5s
      start_period: 1m

volumes:
  data:
  postgres:
