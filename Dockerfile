# The small image, for `rexdet serve`:  docker build --target serve -t rexdet-serve .
# On Python 3.13 rexdet installs without MXNet, and needs no system library.
FROM python:3.13-slim-bookworm AS serve

COPY . /src
RUN pip install --no-cache-dir /src
RUN useradd --create-home --uid 10001 rexdet
USER 10001
WORKDIR /home/rexdet
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["rexdet", "serve", "--host", "0.0.0.0"]
CMD ["--checkpoint", "/model"]


# The image for training, which is the default:  docker build -t rexdet .
# MXNet 1.9.1 is for x86-64, so Apple silicon runs this image under emulation.
FROM --platform=linux/amd64 python:3.12-slim-bookworm AS train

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
