# Three images, chosen with --target: services, sandbox and sandbox-cuda. Build from the repository's root.
ARG BASE=python:3.11-slim-trixie

FROM ${BASE} AS source
WORKDIR /source
COPY . .
RUN python deploy/docker/requirements.py >/requirements.txt
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

# Aegis itself is installed last in each image, so that a change to it does not download torch again.
FROM ${BASE} AS runtime
ENV PATH=/opt/aegis/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 AEGIS_HOME=/var/lib/aegis
RUN groupadd --gid 10001 aegis \
    && useradd --uid 10001 --gid aegis --no-create-home --home-dir /var/lib/aegis aegis \
    && install -d -o aegis -g aegis -m 700 /var/lib/aegis
COPY --from=source /requirements.txt /opt/requirements.txt
RUN python -m venv /opt/aegis && /opt/aegis/bin/pip install -r /opt/requirements.txt
ENTRYPOINT ["aegis"]

FROM runtime AS sandbox
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch==2.13.0 && pip install triton==3.6.0
# What your targets import, beyond torch and Triton.
ARG PACKAGES=""
RUN --mount=from=source,source=/wheels,target=/wheels pip install /wheels/*.whl $PACKAGES
USER 10001:10001

FROM runtime AS sandbox-cuda
# Triton compiles a launcher in C for each kernel. CUDA comes in torch's wheels, and the driver from the host.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --extra-index-url https://download.pytorch.org/whl/cu130 torch==2.11.0+cu130 triton==3.6.0 cuda-bindings
# Where GKE mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
# The host's /proc is mounted below this folder, which the service cannot enter. docs/deploy.md says why.
RUN install -d -m 700 /sealed /sealed/proc
ARG PACKAGES=""
RUN --mount=from=source,source=/wheels,target=/wheels pip install /wheels/*.whl $PACKAGES
USER 10001:10001

FROM runtime AS services
# The attestor pushes a pull request's branch with it.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=from=source,source=/wheels,target=/wheels pip install --no-deps /wheels/*.whl
USER 10001:10001
