# From the repository's root, with the index of CPU wheels that PyTorch's install guide gives:
#   docker build --file deploy/Dockerfile --build-arg TORCH_INDEX=URL --tag slid-batch .
FROM python:3.11-slim-bookworm

ARG TORCH_INDEX
ARG MODEL=small
ENV PATH=/opt/slid/.venv/bin:$PATH HF_HOME=/opt/slid/models PIP_NO_CACHE_DIR=1
WORKDIR /opt/slid

# torch comes first, or pip would take the CUDA build, which is several gigabytes larger.
COPY pyproject.toml ./
RUN python3 -m venv .venv \
 && pip install --no-deps --index-url "${TORCH_INDEX:?give --build-arg TORCH_INDEX=URL}" \
      "$(grep -o 'torch==[0-9.]*' pyproject.toml)"
COPY . ./
RUN pip install --prefer-binary --constraint deploy/constraints.txt . \
 && python -c "import torch; assert not torch.version.cuda, 'TORCH_INDEX gave a CUDA build'"
RUN slid fetch --model "$MODEL" --config conf/nightly.toml \
 && chmod -R a+rX models conf deploy jobs

# Only /tmp is written. numba compiles for the CPU at hand, and needs a writable cache even to
# read it, so each container fills its own.
ENV HOME=/tmp USER=slid NUMBA_CACHE_DIR=/tmp/numba HF_HUB_OFFLINE=1 PYTHONUNBUFFERED=1
USER 10001:10001
CMD ["slid", "--help"]
