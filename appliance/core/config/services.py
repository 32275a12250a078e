"""`[services.NAME]`: what the tool `http_request` may reach. The descriptions are the config reference."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, field_validator

from appliance.core.config.network import check_url
from appliance.core.config.paths import GivenPath
from appliance.core.value import Value

ServiceName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$", max_length=64)]


class ServiceConfig(Value):
    url: str = Field(description="A base URL on the private network. No request or redirect leaves it.")
    about: str = Field("", max_length=2000, description="What the model is told about it, such as its useful paths.")
    token_file: GivenPath | None = Field(None, description="A file with its token, relative to the config folder.")
    token_header: str = Field(
        "Authorization",
        pattern=r"^[A-Za-z][A-Za-z0-9_-]*$",
        description="The header for the token. In `Authorization`, a token of one word is sent after `Bearer`.",
    )
    ca: GivenPath | None = Field(None, description="With HTTPS: certificates to trust, in place of the system's.")
    seconds: float = Field(30, gt=0, le=3600, description="How long one request may take, with its whole reply.")
    reply_kb: int = Field(32_768, ge=1, le=131_072, description="How much of a reply is read.")

    @field_validator("url")
    @classmethod
    def _is_a_private_base(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("the url may not hold a user or a password; put the token into a `token_file`")
        if "?" in url or "#" in url:
            raise ValueError("the url must end with its path, without a `?` or a `#`")
        check_url(url, "http://192.168.1.20:8123")
        return url.rstrip("/")
