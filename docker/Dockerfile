# Build from the project's root: docker build -f docker/Dockerfile -t runic .
FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
# The environment gets no pip of its own, which keeps the image smaller.
RUN python -m venv --without-pip /opt/runic \
    && python -m pip --python /opt/runic/bin/python install --no-cache-dir -c constraints.txt ".[postgres]"

FROM python:3.13-slim
# A new named volume takes its owner and mode from /data.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data runic \
    && install -d -o runic -g runic -m 700 /data
COPY --from=build /opt/runic /opt/runic
ENV PATH=/opt/runic/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    RUNIC_HOST=0.0.0.0 \
    RUNIC_PORT=8790 \
    RUNIC_STORE=/data/runic.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8790
# http.client, unlike urllib, does not send the check through an HTTP_PROXY meant for the upstream.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client, os; p = os.environ['RUNIC_PORT'].strip(); c = http.client.HTTPConnection('127.0.0.1', int(p) if p.isdigit() else 8790); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["runic"]
CMD ["serve"]
