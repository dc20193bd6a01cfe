# Three images: --target server, worker-cpu and worker-cuda. docs/reference/containers.md describes them.

FROM python:3.10-slim-bookworm AS python310

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home compilewatch \
    && install --directory --owner compilewatch --group compilewatch /data
ENV PATH=/opt/compilewatch/bin:$PATH \
    LANG=C.UTF-8 \
    COMPILEWATCH_DATA=/data
WORKDIR /data

FROM base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && python3 -m venv /opt/compilewatch
COPY requirements.txt /source/
RUN pip install --no-cache-dir --no-deps --requirement /source/requirements.txt
COPY . /source/
RUN pip install --no-cache-dir --no-deps /source && pip check

FROM base AS server
# git reads PyTorch's history when a bisection goes down to commits.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/compilewatch /opt/compilewatch
ENV COMPILEWATCH_HOST=0.0.0.0 \
    COMPILEWATCH_PORT=8000
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=2m \
    CMD curl --fail --silent --show-error --noproxy '*' "http://127.0.0.1:$COMPILEWATCH_PORT/healthz"
CMD ["compilewatch", "serve"]

FROM base AS worker-cpu
# Inductor needs g++, Triton gcc, and both Python's headers. The sandbox needs libseccomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ gcc libseccomp2 python3-dev \
    && rm -rf /var/lib/apt/lists/*
# Debian's Python 3.11 serves torch from 2.1 on. torch 2.0 compiles on nothing newer than 3.10.
COPY --from=python310 /usr/local /usr/local
RUN ldconfig
COPY --from=build /opt/compilewatch /opt/compilewatch
# Once a build accepts neither, uv downloads a Python onto the volume.
ENV UV_PYTHON_INSTALL_DIR=/data/pythons \
    COMPILEWATCH_SANDBOX=required \
    COMPILEWATCH_FLEET__HEALTH_FILE=/tmp/healthy
USER 10001
VOLUME /data
HEALTHCHECK --interval=15s --start-period=1m \
    CMD test -n "$(find "$COMPILEWATCH_FLEET__HEALTH_FILE" -mmin -1)"
CMD ["compilewatch", "worker", "--device", "cpu"]

# torch's wheels bring CUDA's libraries and Triton its assembler. NVIDIA's runtime mounts the driver.
FROM worker-cpu AS worker-cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["compilewatch", "worker", "--device", "cuda"]
