"""The dashboard's addresses, and who may read them. Nothing here changes the fleet."""

import hmac
import re
from collections.abc import Collection
from functools import lru_cache, partial

from flask import Flask, Response, jsonify, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from broker_coordinator.coordinator import Coordinator
from broker_coordinator.dashboard import metrics, page
from broker_coordinator.dashboard.relay import Relay
from broker_coordinator.dashboard.snapshot import Camera
from broker_coordinator.view import NodeDetail
from fleetfit_core.errors import FleetfitError
from fleetfit_core.loop import Loop
from fleetfit_core.protocol.codec import Record

_STALLED = 120  # seconds; planning for a large fleet on a small gateway takes far less
_OPEN_NODES = 32  # whose pages are kept
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    loop: Loop, coordinator: Coordinator, title: str, token: str | None, hosts: Collection[str]
) -> Flask:
    """With no `token`, it answers only to the names in `hosts`."""
    app, html, camera = Flask(__name__, static_folder=None), page.render(title), Camera(coordinator)
    exposures = Relay(loop, camera.expose)
    link = Relay(loop, lambda _now: coordinator.link_problem)

    @lru_cache(_OPEN_NODES)
    def details(name: str) -> Relay[NodeDetail]:
        return Relay(loop, partial(coordinator.detail, name))

    app.before_request(partial(_require_token, token) if token else partial(_require_host, hosts))

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/")
    def index() -> str:
        return html

    @app.get("/api/fleet")
    def fleet() -> Response:
        exposure, lag = exposures.get(), exposures.lag
        response = _json(camera.develop(exposure) if exposure else None)
        response.headers["Fleetfit-Lag"] = f"{lag:.1f}"
        return response

    @app.get("/api/node")
    def node() -> Response:
        try:
            return _json(details(request.args["name"]).get())
        except FleetfitError as error:
            return _text(str(error), 404)

    @app.get("/metrics")
    def prometheus() -> Response:
        if (exposure := exposures.get()) is None:
            return _text("the coordinator is busy; try again", 503)
        text = metrics.exposition(exposure.view, exposure.connected, exposures.lag)
        return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/health")
    def health() -> tuple[Response, int]:
        problem = link.get()
        if link.lag > _STALLED:
            problem = f"the coordinator has not responded for {link.lag:.0f} s"
        return jsonify(ok=not problem, problem=problem), 503 if problem else 200

    return app


def _require_token(token: str) -> Response | None:
    given = request.authorization
    offered = (given.token or given.password or "") if given else ""
    if hmac.compare_digest(offered.encode(), token.encode()):
        return None
    refusal = _text("give the dashboard's token: as the password, or as a bearer token", 401)
    refusal.headers["WWW-Authenticate"] = 'Basic realm="fleetfit", charset="UTF-8"'
    return refusal


def _require_host(hosts: Collection[str]) -> Response | None:
    """A web site can point its own name at 127.0.0.1, but cannot hide that name from us."""
    if re.sub(r":\d+$", "", request.host.lower()) in hosts:
        return None
    return _text("use localhost, or set a token under [dashboard] to use another name", 403)


def _json(record: Record | None) -> Response:
    """No content means that the coordinator is busy, and has not been asked before."""
    if record is None:
        return Response(status=204)
    return Response(record.model_dump_json(), mimetype="application/json")


def _text(sentence: str, status: int) -> Response:
    return Response(f"{sentence}\n", status, mimetype="text/plain")
