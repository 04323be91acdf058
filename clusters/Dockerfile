# The image for rayjob.yaml. From the checkout's root: docker build -f clusters/Dockerfile -t IMAGE .
FROM python:3.12-slim
# KubeRay's health probes call wget, and vLLM compiles as it starts.
RUN apt-get update && apt-get install -qy --no-install-recommends wget gcc libc6-dev && rm -r /var/lib/apt/lists
COPY pyproject.toml constraints.txt README.md /checkout/
COPY evoray /checkout/evoray
COPY clusters /checkout/clusters
RUN pip install --no-cache-dir --constraint /checkout/constraints.txt /checkout
ENV RAY_USAGE_STATS_ENABLED=0
# GKE mounts NVIDIA's driver here, and leaves it to the image to say so.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
