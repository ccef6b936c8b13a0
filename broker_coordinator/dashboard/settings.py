"""The [dashboard] table."""

from ipaddress import IPv4Address
from typing import Self

from pydantic import Field, IPvAnyAddress, SecretStr, model_validator

from fleetfit_core.config import ConfigPath, Settings, read_text
from fleetfit_core.errors import ConfigError

USUAL_PORT = 8642

_TOKEN_CHARACTERS = 16  # at least; nothing slows down someone who guesses


class DashboardSettings(Settings):
    """With no `port` it is the usual one, or any free one if that is taken."""

    enabled: bool = True
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int | None = Field(default=None, ge=1, le=65535)
    token: SecretStr | None = None
    token_file: ConfigPath | None = None

    @model_validator(mode="after")
    def _require_a_token_beyond_loopback(self) -> Self:
        if self.enabled and not (self.host.is_loopback or self.token or self.token_file):
            raise ValueError(
                f"host {self.host} would show the fleet's readings to the network: "
                "set token or token_file too"
            )
        return self

    def read_token(self) -> str | None:
        if self.token_file:
            token = read_text(self.token_file).strip()
        elif self.token is not None:
            token = self.token.get_secret_value()
        else:
            return None
        if len(token) < _TOKEN_CHARACTERS:
            raise ConfigError(
                f"the dashboard's token must have {_TOKEN_CHARACTERS} characters or more; "
                "`openssl rand -hex 16` makes one"
            )
        return token
