"""uvicorn's httptools protocol, with two repairs. This is the only module that uses uvicorn's private methods.

Offers to upgrade. Java's HttpClient and `curl --http2` send `Upgrade: h2c` with a request. A server may ignore the
offer and answer in HTTP/1.1. But httptools stops parsing after the headers of such a request, so uvicorn loses the
body. Here the request is parsed again without the offer. Other requests take the same path as in plain uvicorn.

Limits. uvicorn keeps headers of any size, and any number of pipelined requests. Both are bounded here.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 1_000_000
MAX_PIPELINED = 1000  # requests that one connection has sent ahead of their replies


class Http11Protocol(HttpToolsProtocol):
    """One connection. It speaks HTTP/1.1, whatever the caller offers."""

    _header_bytes = 0  # received since the last piece of a body, or the end of the last request

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._refuse("Invalid HTTP request received.")
            return
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(f"The headers are larger than {MAX_HEADER_BYTES:,} bytes.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def _should_upgrade(self) -> bool:
        """uvicorn asks this about a request with an offer. On True it does not start the request."""
        return True

    def _parse(self, data: bytes) -> None:
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":  # it counts as an upgrade, whatever its headers
                    raise httptools.HttpParserError from None
                end_of_headers = upgrade.args[0]
                data = self._headers_without_offer() + data[end_of_headers:]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets up its own

    def _headers_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        request_line = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, version)
        lines = [b"%s: %s\r\n" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"".join([request_line, *lines, b"\r\n"])

    def _refuse(self, message: str) -> None:
        self.logger.warning(message)
        self.send_400_response(message)
