# From the root of the repository:
#   docker build -f deploy/Dockerfile --target cpu  -t lensfinder:cpu  .
#   docker build -f deploy/Dockerfile --target cuda -t lensfinder:cuda .
FROM python:3.14-slim-trixie AS source
RUN pip install --no-cache-dir uv==0.14.1 && useradd --uid 1000 lensfinder
WORKDIR /opt/lensfinder
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY lensfinder_core lensfinder_core
COPY pipeline pipeline
COPY flows flows
COPY deploy/prefect.yaml deploy/prefect.yaml
# Any user id can write to /tmp, so a container can run as the owner of the data.
ENV HOME=/tmp \
    UV_SYSTEM_PYTHON=1 \
    UV_NO_CACHE=1 \
    UV_COMPILE_BYTECODE=1 \
    UV_CONSTRAINT=/opt/lensfinder/constraints.txt \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS=false
CMD ["lensfinder", "--help"]

# PyTorch's wheels on PyPI bring the CUDA libraries. The host needs a driver for CUDA 13.
FROM source AS cuda
RUN uv pip install ".[s3,cuda]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data

FROM source AS cpu
RUN uv pip install --torch-backend cpu ".[s3]"
USER 1000
WORKDIR /data
