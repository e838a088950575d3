# See docs/container.md. Every dependency has a wheel for amd64 and for arm64, so nothing is compiled but the kernels.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/run.txt /src/requirements/
RUN python3 -m venv /opt/streamsr \
    && /opt/streamsr/bin/pip install --only-binary :all: --requirement /src/requirements/run.txt
COPY pyproject.toml README.md LICENSE /src/
COPY streamsr /src/streamsr
RUN /opt/streamsr/bin/pip install --no-deps /src \
    && NUMBA_CACHE_DIR=/opt/streamsr/kernels /opt/streamsr/bin/python -m streamsr.worker.compiling \
    && chmod -R a+rX /opt/streamsr/kernels

FROM python
RUN useradd --uid 1000 --user-group --no-create-home --shell /usr/sbin/nologin streamsr \
    && install -d -o streamsr -g streamsr -m 700 /var/lib/streamsr /var/cache/streamsr
COPY --from=build /opt/streamsr /opt/streamsr
COPY container/start container/health container/test-camera /usr/local/bin/
ENV PATH=/opt/streamsr/bin:$PATH HOME=/tmp XDG_DATA_HOME=/var/lib XDG_CACHE_HOME=/var/cache \
    NUMBA_CACHE_DIR=/var/cache/streamsr/kernels

USER 1000:1000
VOLUME ["/var/lib/streamsr", "/var/cache/streamsr"]
EXPOSE 5556 5557 8470
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m CMD ["health"]
ENTRYPOINT ["start"]
CMD ["run"]
