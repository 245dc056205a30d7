# One image for the head and the workers. From the repository's root:
#   docker build -f cluster/Dockerfile -t facetasks .
# torch's wheels bring CUDA, so a host needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim-bookworm

# g++ is for torch.compile, wget for KubeRay's probes, and ssh and rsync for the cluster launcher.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: KubeRay and the launcher may use login shells, which reset PATH.
# torch has its own layer, so that a change to the code does not fetch gigabytes again.
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt torch torchvision
COPY pyproject.toml README.md /src/
COPY search_spaces /src/search_spaces
COPY facetasks /src/facetasks
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

# The launcher mounts files that belong to the host's user 1000. Docker would create their folders as root.
RUN useradd --create-home --uid 1000 --shell /bin/bash ray \
    && install -d -o ray -g ray /home/ray/.cache /home/ray/.mlflow /home/ray/.ray
USER 1000

# A job runs in the folder that Ray started in, which is where `ray job submit workflows/...` looks.
WORKDIR /home/ray
COPY --chown=ray:ray workflows workflows

# GKE mounts the driver under /usr/local/nvidia.
ENV HOME=/home/ray \
    FACETASKS_CACHE=/home/ray/.cache/facetasks \
    RAY_AUTH_MODE=token \
    RAY_JOB_STOP_WAIT_TIME_S=30 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

CMD ["facetasks", "--help"]
