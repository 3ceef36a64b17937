FROM python:3.11-slim

# PyTorch's own index of CPU builds. The build on PyPI brings about 3 GB of CUDA. For a GPU, give one of its CUDA indexes.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /app
COPY constraints.txt .
# Only torch comes from that index. What it needs comes from PyPI, in the next step.
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" --constraint constraints.txt torch
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 10001 fidstore

USER fidstore
WORKDIR /home/fidstore
ENV PYTHONUNBUFFERED=1
# Compiles the kernels. The package is read-only to this user, so Numba keeps them in ~/.cache.
RUN fidstore demo --rows 2000 && rm -r fidstore-demo

EXPOSE 8000
# http.client never goes through HTTP_PROXY. As serve does, this ignores a FIDSTORE_PORT such as tcp://10.0.0.1:80.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, os, sys; port = os.getenv('FIDSTORE_PORT', ''); service = http.client.HTTPConnection('127.0.0.1', int(port) if port.isdecimal() else 8000, timeout=4); service.request('GET', '/readyz'); sys.exit(service.getresponse().status != 200)"]
ENTRYPOINT ["fidstore"]
CMD ["--help"]
