"""Calling a service on the home network. The daemon makes the request, since the sandbox has no network."""

import asyncio
import json
import ssl
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import httpx2

from appliance.core.chat import ToolSpec
from appliance.core.config.services import ServiceConfig
from appliance.core.errors import UsageError
from appliance.core.formats.parsing import decode
from appliance.core.io.files import read_small
from appliance.core.io.private_http import PrivateTransport
from appliance.core.tool import Result, Tool, ToolContext, ToolError
from appliance.core.value import JsonObject
from appliance.tools.builtin import object_schema
from appliance.tools.long_json import with_long_json_saved
from appliance.tools.service_paths import METHODS, ServiceRules, address, is_within, method_of

NAME = "http_request"

_MOST_REDIRECTS = 5
_MOST_BODY_BYTES = 2**20
_HIDDEN = "[hidden]"


def http_tools(services: Mapping[str, ServiceConfig], folder: Path) -> dict[str, Tool]:
    """The tool for these services, or none if there are none. Their files are relative to `folder`."""
    if not services:
        return {}
    rules = ServiceRules(services)

    async def run(arguments: JsonObject, context: ToolContext) -> Result:
        name, method = arguments["service"], method_of(arguments)
        if method not in METHODS:
            raise ToolError(f"`method` must be one of {', '.join(METHODS)}.")
        result = await _call(name, services[name], folder, method, arguments["path"], arguments.get("body", ""))
        if result.ok and not rules.only_reads(arguments):
            result = replace(result, acted=f"Sent {method} {rules.path(arguments)[:200]} to {name}.")
        return await with_long_json_saved(result, context)

    listing = "; ".join(f"{name} ({each.about})" if each.about else name for name, each in services.items())
    properties = {
        "service": {"type": "string", "enum": list(services)},
        "path": {"type": "string", "description": "Below the service's URL, with any query"},
        "method": {"type": "string", "description": "GET by default"},
        "body": {"type": "string", "contentMediaType": "application/json"},
    }
    about = f"Call a service on the home network. Any sign-in is added for you. The services: {listing}"
    spec = ToolSpec(name=NAME, description=about, parameters=object_schema(properties, ["service", "path"]))
    aliases: dict[str, str | None] = {"url": "path", "endpoint": "path", "data": "body", "json": "body"}
    return {NAME: Tool(spec, run, outward=True, argument_aliases=aliases, call_rules=rules)}


async def _call(name: str, service: ServiceConfig, folder: Path, method: str, path: str, body: str) -> Result:
    url, content = address(service.url, path), body.encode(errors="replace")
    reads = method in ("GET", "HEAD")
    if len(content) > _MOST_BODY_BYTES:
        raise ToolError(f"`body` is limited to {_MOST_BODY_BYTES} bytes.")
    if reads and body.strip() not in ("", "{}"):
        raise ToolError(f"{method} takes no `body`. Put parameters into `path`, or name another `method`.")
    token = await asyncio.to_thread(_token, name, service, folder)
    transport = await asyncio.to_thread(_transport, name, service, folder)
    headers = {"Accept-Encoding": "identity"}
    if token:
        needs_scheme = service.token_header.lower() == "authorization" and " " not in token
        headers[service.token_header] = f"Bearer {token}" if needs_scheme else token
    if not reads and content:
        headers["Content-Type"] = "application/json" if _is_json(body) else "text/plain; charset=utf-8"
    doubt = "" if reads else " It may have carried the request out all the same, so look before you send it again."
    try:
        async with (
            asyncio.timeout(service.seconds),
            httpx2.AsyncClient(transport=transport, headers=headers, timeout=None, trust_env=False) as client,
        ):
            response, received = await _exchange(client, service, method, url, None if reads else content)
    except TimeoutError:
        raise ToolError(f"{name} did not finish its reply within {service.seconds:g} seconds.{doubt}") from None
    except httpx2.ConnectError as error:
        raise ToolError(f"{name} cannot be reached: {error}.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = _without(token, str(error) or type(error).__name__, cut=False)
        raise ToolError(f"The request to {name} failed: {cause}.{doubt}") from None
    return _described(response, received, service, token)


async def _exchange(
    client: httpx2.AsyncClient, service: ServiceConfig, method: str, url: httpx2.URL, content: bytes | None
) -> tuple[httpx2.Response, bytearray]:
    """Only a read follows a redirect. Anything else was allowed for one path, and not for another."""
    for _ in range(_MOST_REDIRECTS + 1):
        async with client.stream(method, url, content=content) as response:
            if content is not None or not response.has_redirect_location:
                return response, await _read(response, service.reply_kb * 1024)
            url = url.join(response.headers["location"])
        if not is_within(service.url, url):
            raise ToolError("The service redirected to an address outside its own, which is not followed.")
    raise ToolError(f"The service redirected more than {_MOST_REDIRECTS} times.")


async def _read(response: httpx2.Response, most: int) -> bytearray:
    """Up to one byte more than `most`."""
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk[: most + 1 - len(content)]
        if len(content) > most:
            break
    return content


def _described(response: httpx2.Response, content: bytearray, service: ServiceConfig, token: str) -> Result:
    most = service.reply_kb * 1024
    text, cut = content[:most].decode(response.encoding or "utf-8", errors="replace"), len(content) > most
    if "\0" in text:
        text = f"(not text, but {response.headers.get('content-type', 'of no stated type')[:100]})"
    text = _without(token, text, cut)
    status = f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}".strip()
    remark = f"[Only the first {service.reply_kb} kB were read. Ask for less.]" if cut else ""
    if response.has_redirect_location:
        remark = "[The service answered with a redirect, which only GET follows.]"
    ok = response.is_success or response.status_code == httpx2.codes.SEE_OTHER
    preface = status if ok else f"Error: {status}"
    return Result(text or "(an empty reply)", ok, empty=not text, preface=preface, remark=remark)


def _without(token: str, text: str, cut: bool) -> str:
    """Some services repeat the request's headers, in a page of errors for one."""
    if not token:
        return text
    secret = token.split()[-1]
    for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], secret.replace("/", "\\/")):
        text = text.replace(spelling, _HIDDEN)
    # The cut may have fallen inside it.
    return text[: -len(secret)] if cut else text


def _token(name: str, service: ServiceConfig, folder: Path) -> str:
    if service.token_file is None:
        return ""
    problem = f"The `token_file` of {name} cannot be used, which the owner has to mend"
    try:
        token = decode(read_small(folder / service.token_file.expanduser()), "the file").strip()
    except OSError as error:
        raise ToolError(f"{problem}: {error.strerror}.") from None
    except UsageError:
        raise ToolError(f"{problem}: it is not a small file of text.") from None
    if not (token and token.isascii() and token.isprintable()):
        raise ToolError(f"{problem}: it must hold one line of ASCII.")
    return token


def _transport(name: str, service: ServiceConfig, folder: Path) -> PrivateTransport:
    try:
        trusted = ssl.create_default_context(cafile=folder / service.ca.expanduser()) if service.ca else None
    except OSError as error:
        raise ToolError(f"The `ca` of {name} cannot be used, which the owner has to mend: {error.strerror}.") from None
    return PrivateTransport(service.url, trusted)


def _is_json(body: str) -> bool:
    try:
        return isinstance(json.loads(body), dict | list)
    except (ValueError, RecursionError):
        return False
