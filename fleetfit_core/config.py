"""Reading a TOML config, and the keys that say how to reach the broker."""

import ipaddress
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from fleetfit_core.errors import ConfigError
from fleetfit_core.protocol.topics import Level

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Settings(BaseModel):
    """A table of a config file. A key that it does not know is an error, as it is often a typo."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["base"], path) if info.context else path


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]


class Security(Settings):
    """How we and the broker know each other."""

    ca_file: ConfigPath | None = None
    cert_file: ConfigPath | None = None
    key_file: ConfigPath | None = None
    # A broker that takes the client id from the certificate would let a command evict the service.
    cli_cert_file: ConfigPath | None = None
    cli_key_file: ConfigPath | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: ConfigPath | None = None
    allow_plaintext: bool = False


class Connection(Settings):
    """The keys that every config shares."""

    broker: str = Field(repr=False)
    fleet: Level = "default"
    keepalive: int = Field(default=60, ge=1, le=65535)
    security: Security = Security()

    @model_validator(mode="after")
    def _require_a_safe_address(self) -> Self:
        url = urlsplit(self.broker)
        if url.scheme not in _PORTS or not url.hostname or url.port == 0:
            raise ValueError("broker must look like mqtt://HOST:1883 or mqtts://HOST:8883")
        if not self.tls and (self.security.ca_file or self.security.cert_file):
            raise ValueError("broker must start with mqtts:// when certificates are given")
        if not (self.tls or self.security.allow_plaintext or _is_loopback(url.hostname)):
            raise ValueError(
                f"mqtt://{url.hostname} would carry readings unencrypted: use mqtts://, "
                "or set allow_plaintext = true under [security]"
            )
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.broker).scheme == "mqtts"

    @property
    def host(self) -> str:
        return urlsplit(self.broker).hostname or ""

    @property
    def port(self) -> int:
        url = urlsplit(self.broker)
        return url.port or _PORTS[url.scheme]

    @property
    def address(self) -> str:
        """The broker's name in logs and errors, which must not show a password."""
        return f"{self.host}:{self.port}"

    def credentials(self) -> tuple[str | None, str | None]:
        """The user name and password, from [security] or else from the broker's URL."""
        url, security = urlsplit(self.broker), self.security
        username = security.username or (url.username and unquote(url.username))
        if security.password_file:
            return username, read_text(security.password_file).rstrip("\r\n")
        if security.password:
            return username, security.password.get_secret_value()
        return username, url.password and unquote(url.password)

    def for_cli(self) -> Self:
        """The same connection under the identity that commands use beside the running service."""
        security = self.security
        if not security.cli_cert_file:
            return self
        identity = {"cert_file": security.cli_cert_file, "key_file": security.cli_key_file}
        return self.model_copy(update={"security": security.model_copy(update=identity)})


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


S = TypeVar("S", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from error


def load(kind: type[S], path: Path) -> S:
    """Read a config file. Paths in it are relative to the file."""
    return validate(kind, read_toml(path), path)


def load_connection(path: Path) -> Connection:
    """Only the keys that reach the broker, from a config of either kind."""
    keys = {key: value for key, value in read_toml(path).items() if key in Connection.model_fields}
    return validate(Connection, keys, path)


def validate(kind: type[S], keys: Mapping[str, object], path: Path | None = None) -> S:
    where, base = (f"{path}: ", path.absolute().parent) if path else ("", Path())
    try:
        return kind.model_validate(keys, context={"base": base})
    except ValidationError as error:
        raise ConfigError(where + explain(error)) from None
    except ConfigError as error:
        raise ConfigError(f"{where}{error}") from None


def explain(error: ValidationError) -> str:
    """One line for what pydantic found. It never repeats a value, which might be a secret."""
    return "; ".join(_explain(problem) for problem in error.errors()[:3])


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"unknown key {key!r}"
    if problem["type"] == "missing":
        return f"missing key {key!r}"
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {reason}" if key else reason
