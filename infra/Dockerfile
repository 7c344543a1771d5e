# From the root of the checkout:
#   docker build -f infra/Dockerfile -t screening:cuda .
#   docker build -f infra/Dockerfile -t screening:cpu --build-arg TORCH_INDEX=URL .
# The default PyTorch brings its own CUDA libraries, and runs on CPUs too. For a much smaller image,
# give the index URL that PyTorch's installation page shows for "CPU".
FROM python:3.12-slim

ARG TORCH_INDEX=""

# KubeRay's probes call wget, and Ray's cluster launcher copies files with rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/screening
COPY infra/requirements.lock ./
ENV PIP_CONSTRAINT=/opt/screening/requirements.lock PIP_NO_CACHE_DIR=1
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX" --no-deps} torch torchvision

COPY pyproject.toml README.md LICENSE ./
COPY screening screening
COPY jobs jobs
# Ray's autoscaler for AWS needs boto3.
RUN pip install . boto3 && useradd --create-home --uid 1000 screening

# Ray's launcher only picks NVIDIA's runtime, which shows no GPU without the first of these.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0
USER 1000
CMD ["screening", "--help"]
