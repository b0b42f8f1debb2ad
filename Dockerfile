# Any image of the Debian family with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim

FROM $BASE AS build
COPY . /source
RUN python3 -m venv /opt/longwatch \
    && /opt/longwatch/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[postgres,s3,sso]'

FROM $BASE
# tini passes the stop signal to the supervisor alone, and reaps what a killed worker leaves behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 longwatch \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /data --shell /usr/sbin/nologin longwatch \
    && install -d -o longwatch -g longwatch -m 700 /data
COPY --from=build /opt/longwatch /opt/longwatch

ENV PATH=/opt/longwatch/bin:/usr/local/bin:/usr/bin:/bin LONGWATCH_DATA_DIR=/data
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# http.client, because urllib would send the check through a proxy that the environment names.
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m CMD ["python", "-I", "-c", \
    "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
# An image cannot set its own time to stop. Allow 320 s, since Longwatch waits for the submits in flight.
STOPSIGNAL SIGTERM
ENTRYPOINT ["tini", "-s", "--", "longwatch"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
