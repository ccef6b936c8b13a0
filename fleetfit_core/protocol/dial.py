"""Opening one connection to the broker, and saying why that failed."""

import selectors
import socket
import ssl
import time
from contextlib import suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from fleetfit_core.config import Connection, Security
from fleetfit_core.errors import BrokerError, ConfigError
from fleetfit_core.protocol.party import Publish

# OpenSSL's X509_V_ERR codes.
_OUTSIDE_VALIDITY = {9, 10}
_WRONG_NAME = {62, 64}
_WRONG_PURPOSE = 26

# What a broker means by each TLS alert.
_ALERTS = {
    "CERTIFICATE_REQUIRED": "it wants a certificate from us; set cert_file and key_file",
    "CERTIFICATE_REVOKED": "it says our certificate is revoked; enroll this node again",
    "CERTIFICATE_EXPIRED": "it says our certificate has expired; renew it, or set its clock",
    "BAD_CERTIFICATE": "it refuses our certificate, perhaps as not yet valid; is its clock right?",
    "UNKNOWN_CA": "it does not know the CA that signed our certificate",
    "UNSUPPORTED_CERTIFICATE": "it says our certificate is not meant for a client",
}
_VERDICT_SECONDS = 1.0


class Dialler:
    """Makes a new paho client for each connection, so that nothing waits in paho's own queue."""

    def __init__(self, connection: Connection, client_id: str, will: Publish | None) -> None:
        self._connection, self._client_id, self._will = connection, client_id, will
        self._credentials = connection.credentials()
        self._tls = _tls_context(connection.security) if connection.tls else None

    def dial(self, protocol: MQTTProtocolVersion = MQTTProtocolVersion.MQTTv311) -> Client:
        """Block until CONNECT is sent, or raise `BrokerError`."""
        connection = self._connection
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.username_pw_set(*self._credentials)
        client.max_inflight_messages_set(0)  # each sender bounds what it has in flight
        client.connect_timeout = 10
        # With Nagle's algorithm on, a request and its reply take 44 ms on loopback.
        client.on_socket_open = lambda _client, _data, sock: sock.setsockopt(  # type: ignore[attr-defined]
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, 1, self._will.retain)
        try:
            client.connect(connection.host, connection.port, connection.keepalive)
        except (OSError, UnicodeError) as error:
            reason = _explain(error, connection)
            raise BrokerError(
                f"cannot reach the broker at {connection.address}: {reason}"
            ) from None
        return client


class _VettedSocket(ssl.SSLSocket):
    """A socket whose handshake includes the broker's verdict on our certificate.

    In TLS 1.3 that verdict comes after our side has finished, and paho would report a refusal
    as a lost connection. A broker sends a session ticket or an alert, one round trip later.
    """

    def do_handshake(self, block: bool = False) -> None:
        began, timeout = time.monotonic(), self.gettimeout()
        try:
            super().do_handshake(block)
            if self.version() == "TLSv1.3":
                with selectors.DefaultSelector() as selector:
                    selector.register(self, selectors.EVENT_READ)
                    selector.select(2 * (time.monotonic() - began) + _VERDICT_SECONDS)
                self.setblocking(False)
                with suppress(ssl.SSLWantReadError):
                    self.recv(1)  # takes nothing from MQTT, in which the client speaks first
                self.settimeout(timeout)
        except OSError:
            self.close()
            raise


def _tls_context(security: Security) -> ssl.SSLContext:
    for path in filter(None, (security.ca_file, security.cert_file, security.key_file)):
        try:
            path.open("rb").close()  # OpenSSL would not say which file it could not read
        except OSError as error:
            hint = "; try sudo" if isinstance(error, PermissionError) else ""
            raise ConfigError(f"cannot read {path}: {error.strerror}{hint}") from None

    def refuse_to_prompt() -> str:
        raise ConfigError(f"{security.key_file} needs a passphrase; save the key without one")

    # Not create_default_context: from Python 3.13 it rejects a CA made by a bare `openssl req`.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslsocket_class = _VettedSocket
    try:
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
        else:
            context.load_default_certs()
    except ssl.SSLError:
        raise ConfigError(f"{security.ca_file} holds no certificate in PEM form") from None
    try:
        if security.cert_file:
            context.load_cert_chain(security.cert_file, security.key_file, refuse_to_prompt)
    except ssl.SSLError:
        raise ConfigError(
            f"{security.cert_file} and {security.key_file} are not a certificate and its key, "
            "in PEM form"
        ) from None
    return context


def _explain(error: Exception, connection: Connection) -> str:
    host = connection.host
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _OUTSIDE_VALIDITY:
            today = time.strftime("%Y-%m-%d")
            return f"its {error.verify_message}, and the clock here says {today}; is that right?"
        if error.verify_code in _WRONG_NAME:
            return (
                f"its certificate is not for the host name {host!r}; use a name that it has, "
                "or add this one on the gateway with `fleetfit renew --host`"
            )
        if error.verify_code == _WRONG_PURPOSE:
            return "its certificate is a client's, not a broker's"
        if not connection.security.ca_file:
            return f"its certificate is not from a public CA; set ca_file ({error.verify_message})"
        return f"its certificate is not signed by the CA in ca_file ({error.verify_message})"
    if isinstance(error, ssl.SSLEOFError | ConnectionResetError) and connection.tls:
        return "it hung up in the TLS handshake; is this its port for plain mqtt://?"
    if isinstance(error, ssl.SSLError):
        reason = error.reason or ""
        return _ALERTS.get(reason.partition("_ALERT_")[2], f"the TLS handshake failed ({reason})")
    if isinstance(error, socket.gaierror | UnicodeError):
        return f"the host name {host!r} does not resolve"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused; is it running?"
    if isinstance(error, TimeoutError):
        return "it does not answer; is it up, and its port open in the firewall?"
    return str(error)
