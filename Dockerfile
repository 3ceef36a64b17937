FROM python:3.11-slim

# Give PyTorch's index of CPU builds here for an image that is several GB smaller.
ARG PIP_EXTRA_INDEX_URL=""
WORKDIR /app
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
