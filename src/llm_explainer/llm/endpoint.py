"""Where requests go, and the one key that may go with them."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from llm_explainer.core.errors import AccountError, InputError
from llm_explainer.core.hosts import is_loopback

OPENAI_URL = "https://api.openai.com/v1"
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Endpoint:
    url: str
    query: dict[str, str] = field(repr=False)
    key_variable: str | None
    is_openai: bool

    @classmethod
    def find(cls, base_url: str | None, key_variable: str | None) -> "Endpoint":
        try:
            parts = urlsplit(base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
            valid = parts.scheme in _USUAL_PORTS and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the base URL must look like http://127.0.0.1:8080/v1")
        if "@" in parts.netloc:
            raise InputError("the base URL holds a user or password; name the key with --api-key-env instead")
        if key_variable is not None and not re.fullmatch(r"[A-Za-z_]\w{0,30}|[A-Z_][A-Z\d_]*", key_variable):
            raise InputError("--api-key-env takes the name of an environment variable, not the key itself")
        is_openai = parts.scheme == "https" and parts.hostname == urlsplit(OPENAI_URL).hostname
        return cls(
            url=parts._replace(query="", fragment="").geturl().rstrip("/"),
            query=dict(parse_qsl(parts.query)),
            key_variable=key_variable or ("OPENAI_API_KEY" if is_openai else None),
            is_openai=is_openai,
        )

    @property
    def identity(self) -> str:
        """The same for each way of writing one server's address."""
        parts = urlsplit(self.url)
        host = {"localhost": "127.0.0.1"}.get(str(parts.hostname), str(parts.hostname))
        port = "" if parts.port in (None, _USUAL_PORTS[parts.scheme]) else f":{parts.port}"
        return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{parts.path}"

    @property
    def is_azure(self) -> bool:
        return str(urlsplit(self.url).hostname).endswith((".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"))

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.url).hostname)

    def key(self) -> str | None:
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not key:
            raise AccountError(f"{self.url} needs a key, but {self.key_variable} is not set")
        if not re.fullmatch(r"[!-~]+", key):
            raise AccountError(f"{self.key_variable} holds spaces or other characters that no key has")
        return key

    def without_secrets(self, text: str) -> str:
        """Servers quote the key that they reject, whole or with its middle starred out."""
        if key := self.key():
            text = text.replace(key, "[key]")
        return re.sub(r"\bsk-[\w*.-]+", "[key]", text)
