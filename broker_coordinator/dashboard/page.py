"""The one HTML page. Live, it asks the coordinator for its data; as a report, it carries them."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment

_ASSETS = files("broker_coordinator.dashboard") / "assets"
# They are joined into one script, so each may use what those before it define.
_SCRIPTS = (
    "dom",
    "format",
    "plot",
    "layout",
    "map",
    "heatmap",
    "learning",
    "table",
    "fleet",
    "node",
    "main",
)


def render(title: str, report: Mapping[str, object] | None = None) -> str:
    """The page's policy lets only its own script run, and lets a report make no request at all."""
    script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    style = _read("style.css")
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"connect-src '{'none' if report else 'self'}'; base-uri 'none'; form-action 'none'"
    )
    environment = Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(_read("page.html"))
    return template.render(title=title, policy=policy, style=style, script=script, report=report)


def _read(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
