"""HTTP that reaches only the private network."""

import asyncio
import socket
import ssl
from ipaddress import ip_address

import httpx2

from appliance.core.config.network import is_private


class PrivateTransport(httpx2.AsyncHTTPTransport):
    """Connects to the very addresses that it has checked, so a name or a redirect cannot lead somewhere public."""

    def __init__(self, url: str, trusted: ssl.SSLContext | None = None) -> None:
        # Loading the system's certificates is slow, and plain HTTP has no use for them.
        super().__init__(
            verify=trusted or url.lower().startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx2.Limits(max_connections=None),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(request.url.host, None, type=socket.SOCK_STREAM)
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from None
        private = [address for *_, place in found if is_private(ip_address(address := str(place[0])))]
        if not private:
            raise httpx2.ConnectError("its name leads to a public address, and only the private network is allowed")
        *others, last = [
            httpx2.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions=request.extensions | {"sni_hostname": request.url.host},
            )
            for address in dict.fromkeys(private)
        ]
        for attempt in others:
            try:
                return await super().handle_async_request(attempt)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await super().handle_async_request(last)
