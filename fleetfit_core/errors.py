"""Every error that fleetfit raises on purpose. Its text is one line that a user can act on."""


class FleetfitError(Exception):
    """The root of the tree. The CLI prints these without a traceback."""


class ConfigError(FleetfitError):
    """A config file or an option is wrong."""


class DataError(FleetfitError, ValueError):
    """A data file or an array cannot be used as given."""


class SourceError(FleetfitError):
    """A sensor could not be read."""


class CannotFit(FleetfitError):
    """The rows do not support a model yet: too few of them, or only one class."""


class ModelError(FleetfitError):
    """An ONNX model is unsafe, damaged, or disagrees with its parameters."""


class MessageError(FleetfitError):
    """A payload is not a message that this version accepts."""


class BrokerError(FleetfitError):
    """The broker cannot be reached or refuses us."""


class StateError(FleetfitError):
    """The state folder cannot be used."""
