# For the scheduler and the workers. From the repository's root:
#   docker build -f cluster/kubernetes/Dockerfile -t bgs-worker:local .
FROM python:3.13-slim

COPY pyproject.toml README.md constraints.txt /src/
COPY bgs /src/bgs
RUN pip install --no-cache-dir -c /src/constraints.txt /src \
    && rm -r /src && useradd --create-home --uid 1000 bgs
COPY cluster/dask.yaml /etc/dask/bgs.yaml

# Compiled kernels are kept in the home folder, since this user cannot write beside the package.
USER 1000
WORKDIR /home/bgs
