# MXNet 1.9.1 is for x86-64, so Apple silicon runs this image under emulation.
FROM --platform=linux/amd64 python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libquadmath0 libgomp1 libgl1 libglib2.0-0 \
        fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir /src

# Mount a folder here: runs and downloaded weights then outlive the container.
WORKDIR /work
ENV XDG_CACHE_HOME=/work/.cache
ENTRYPOINT ["rexdet"]
