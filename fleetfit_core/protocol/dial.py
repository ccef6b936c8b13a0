"""Opening one connection to the broker, and saying why that failed."""

import socket
import ssl
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fleetfit_core.config import Connection
from fleetfit_core.errors import BrokerError, ConfigError
from fleetfit_core.protocol.party import Publish

# OpenSSL's X509_V_ERR codes.
_OUTSIDE_VALIDITY = {9, 10}
_WRONG_NAME = {62, 64}


class Dialler:
    """Makes a new paho client for each connection, so that nothing waits in paho's own queue."""

    def __init__(self, connection: Connection, client_id: str, will: Publish | None) -> None:
        self._connection, self._client_id, self._will = connection, client_id, will
        self._credentials = connection.credentials()
        self._tls = _tls_context(connection) if connection.tls else None

    def dial(self) -> Client:
        """Block until CONNECT is sent, or raise `BrokerError`."""
        connection = self._connection
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        client.username_pw_set(*self._credentials)
        client.max_inflight_messages_set(0)  # each sender bounds what it has in flight
        client.connect_timeout = 10
        # With Nagle's algorithm on, a request and its reply take 44 ms on loopback.
        client.on_socket_open = lambda _client, _data, sock: sock.setsockopt(  # type: ignore[union-attr]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, 1, self._will.retain)
        try:
            client.connect(connection.host, connection.port, connection.keepalive)
        except (OSError, UnicodeError) as error:
            reason = _explain(error, connection.host)
            raise BrokerError(
                f"cannot reach the broker at {connection.address}: {reason}"
            ) from None
        return client


def _tls_context(connection: Connection) -> ssl.SSLContext:
    security = connection.security
    # Not create_default_context: from Python 3.13 it rejects a CA made by a bare `openssl req`.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    reading = f"{security.ca_file}"
    try:
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
        else:
            context.load_default_certs()
        if security.cert_file:
            reading = f"{security.cert_file} with the key {security.key_file}"
            context.load_cert_chain(security.cert_file, security.key_file)
    except OSError as error:
        raise ConfigError(f"cannot load the certificate {reading}: {error.strerror}") from None
    return context


def _explain(error: Exception, host: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _OUTSIDE_VALIDITY:
            today = time.strftime("%Y-%m-%d")
            return f"its {error.verify_message}, and the clock here says {today}; is that right?"
        if error.verify_code in _WRONG_NAME:
            return f"its certificate is not for the host name {host!r}"
        return f"its certificate is not signed by the CA in ca_file ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason or error.strerror})"
    if isinstance(error, socket.gaierror | UnicodeError):
        return f"the host name {host!r} does not resolve"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused; is it running?"
    return str(error)
