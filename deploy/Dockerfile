# From the top of the repository: docker build -f deploy/Dockerfile -t streamer .
FROM python:3.15-slim AS build

WORKDIR /source
COPY . .
# Building the package compiles the engine.
RUN python -m venv /opt/streamer \
    && /opt/streamer/bin/pip install --no-cache-dir --constraint constraints.txt ".[kafka]"

FROM python:3.15-slim

ENV STREAMER_CACHE=/tmp/streamer-cache PATH=/opt/streamer/bin:$PATH STREAMER_LISTEN=0.0.0.0:9742

COPY --from=build /opt/streamer /opt/streamer
RUN useradd --uid 10001 --home-dir /var/lib/streamer --create-home streamer
USER 10001
# The default state directory, ./streamer-state, lies in this volume.
WORKDIR /var/lib/streamer
VOLUME /var/lib/streamer
EXPOSE 9742

HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9742/healthz', timeout=5)"]

ENTRYPOINT ["streamer"]
CMD ["demo"]
