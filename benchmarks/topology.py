"""A Redis Cluster, and links with a delay."""

import asyncio
import multiprocessing
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import redis
from machine import free_port, fresh_redis

DELAY_SECONDS = 0.001


@contextmanager
def fresh_cluster(delayed: bool = False) -> Iterator[str]:
    """Run a Cluster of three primaries, and yield its URL. With `delayed`, clients reach each over a slow link."""
    with ExitStack() as stack:
        urls = [
            stack.enter_context(fresh_redis("--cluster-enabled", "yes", "--cluster-port", str(free_port())))
            for _ in range(3)
        ]
        addresses = [url.removeprefix("redis://") for url in urls]
        create = ["redis-cli", "--cluster", "create", *addresses, "--cluster-yes"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
        clients = [stack.enter_context(redis.Redis.from_url(url)) for url in urls]
        if delayed:
            urls = [stack.enter_context(delayed_link(url)) for url in urls]
            for client, url in zip(clients, urls, strict=True):
                client.config_set("cluster-announce-port", _port_of(url))
        time.sleep(3)  # for the nodes to agree
        yield urls[0].replace("redis:", "redis+cluster:")


@contextmanager
def delayed_link(url: str) -> Iterator[str]:
    """Yield a URL that leads to the same Redis, through a proxy that adds `DELAY_SECONDS` to each round trip."""
    port = free_port()
    proxy = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(_serve(port, _port_of(url))))
    proxy.start()
    time.sleep(0.2)
    try:
        yield f"redis://127.0.0.1:{port}"
    finally:
        proxy.kill()


def _port_of(url: str) -> int:
    return int(url.rpartition(":")[2])


async def _serve(port: int, target: int) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        with suppress(OSError):
            while data := await reader.read(2**20):
                time.sleep(delay)  # asyncio's timers are too coarse
                writer.write(data)
        writer.close()

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(pump(from_client, to_server, DELAY_SECONDS), pump(from_server, to_client, 0))

    await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()
