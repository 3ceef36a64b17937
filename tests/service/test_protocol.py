import json
import socket
import time
from contextlib import suppress
from http.client import HTTPResponse

import pytest

from fidstore.featurizer import fid

BODY = json.dumps({"rows": [{"user": "ann"}], "slots": ["user"]}).encode()
EXPECTED = {"fids": {"user": [[str(fid(1, "ann"))]]}}
START = b"POST /v1/fids HTTP/1.1\r\nHost: localhost\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
SIZED = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n5\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (BODY[:5], len(BODY) - 5, BODY[5:])


@pytest.fixture
def connection(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection


def read_reply(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def read_to_the_end(connection):
    received = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(65536):
            received += piece
    return received


@pytest.mark.parametrize("rest", [SIZED, CHUNKED], ids=["sized", "chunked"])
@pytest.mark.parametrize("bytes_at_once", [1, 7, 10_000])
def test_request_that_offers_h2c_is_answered_and_its_connection_goes_on(connection, rest, bytes_at_once):
    for offer in (H2C, b"", H2C):
        request = START + offer + rest
        for start in range(0, len(request), bytes_at_once):
            connection.sendall(request[start : start + bytes_at_once])
            time.sleep(0.0005)
        assert read_reply(connection) == (200, EXPECTED)


def test_pipelined_offers_are_each_answered_once(connection):
    last = b"Connection: close, Upgrade\r\nUpgrade: websocket\r\n"
    connection.sendall(START + H2C + SIZED + START + H2C + CHUNKED + START + last + SIZED)
    assert read_to_the_end(connection).count(str(fid(1, "ann")).encode()) == 3


def test_offer_may_wait_for_100_continue(connection):
    connection.sendall(START + H2C + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(BODY))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(BODY)
    assert read_reply(connection) == (200, EXPECTED)


def test_connect_is_refused(connection):
    connection.sendall(b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert read_to_the_end(connection).startswith(b"HTTP/1.1 400")


def test_endless_header_ends_its_connection(connection, http):
    with pytest.raises(ConnectionError):
        connection.sendall(START + b"X-Long: " + b"x" * 50_000_000)
    assert http.get("/healthz").status_code == 200
