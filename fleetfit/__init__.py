"""fleetfit: a good model for every node of a sensor fleet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fleetfit.model_reuse import ModelReuse
    from fleetfit.network_lasso import NetworkLasso

__all__ = ["ModelReuse", "NetworkLasso"]

_HOMES = {"ModelReuse": "fleetfit.model_reuse", "NetworkLasso": "fleetfit.network_lasso"}


def __getattr__(name: str) -> Any:
    # The CLI and the resident agent pass through this package and must not pay for the solvers.
    if name not in _HOMES:
        raise AttributeError(f"module 'fleetfit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
