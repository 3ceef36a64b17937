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
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.getenv('FIDSTORE_PORT', 8000)}/readyz\", timeout=4)"]
ENTRYPOINT ["fidstore"]
CMD ["--help"]
