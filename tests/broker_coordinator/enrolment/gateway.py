"""A fleet made by the real commands, its mosquitto, and clients that share no code with it."""

import signal
import socket
import ssl
import tarfile
import tempfile
import time
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from typer.testing import CliRunner

from fleetfit.cli import app
from tests.brokers import Mosquitto
from tests.processes import wait_for

ROOT = "fleetfit/default"


def run(*arguments):
    """A command in this process. A `FleetfitError` comes out as it is."""
    return CliRunner().invoke(app, [str(word) for word in arguments], catch_exceptions=False)


def free_ports():
    """The first of two free ports in a row."""
    while True:
        with socket.socket() as first, socket.socket() as second, suppress(OSError, OverflowError):
            first.bind(("127.0.0.1", 0))
            second.bind(("127.0.0.1", first.getsockname()[1] + 1))
            return first.getsockname()[1]


@contextmanager
def open_folder():
    """Not tmp_path: mosquitto started as root gives that up, and could not enter it."""
    with tempfile.TemporaryDirectory(prefix="fleet ") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


class Gateway(ExitStack):
    def __init__(self, *options):
        super().__init__()
        self.home = self.enter_context(open_folder())
        self.folder, self.port = self.home / "gateway", free_ports()
        self.config = self.folder / "coordinator.toml"
        self.printed = run(
            "init", self.folder, "--host", "localhost", "--port", self.port, *options
        ).output

    def command(self, *arguments):
        output = run(*arguments, "--config", self.config).output
        self.printed += output
        return output

    def enroll(self, name, *options):
        """The folder of the unpacked bundle."""
        self.command("enroll", name, "--out", self.home, *options)
        return self.unpack(f"{name}.tar.gz")

    def unpack(self, bundle):
        with tarfile.open(self.home / bundle) as archive:
            for entry in archive:
                path = self.home / entry.name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(archive.extractfile(entry).read())
                path.chmod(entry.mode)
        return path.parent

    def start(self):
        config = (self.folder / "broker/mosquitto.conf").read_text()
        self.broker = self.enter_context(Mosquitto(self.home, config, self.port))
        wait_for(lambda: " running" in self.broker.log.read_text(), "both of its listeners")
        return self

    def restart(self):
        self.broker.kill()
        self.broker.log.unlink()
        self.start()

    def reload(self):
        self.broker.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "Reloading config" in self.broker.log.read_text(), "the reload")

    def visit(self, name, client_id=""):
        """A client with the credentials of a member."""
        if name in ("coordinator", "operator"):
            files = (self.folder / f"{name}.crt", self.folder / f"{name}.key")
        elif (login := self.home / name / "login.toml").exists():
            keys = tomllib.loads(login.read_text())
            return self.client(self.port + 1, client_id, login=(keys["username"], keys["password"]))
        else:
            files = (self.home / name / "node.crt", self.home / name / "node.key")
        return self.client(self.port, client_id, files=files)

    def client(self, port, client_id="", files=None, login=None):
        tls = ssl.create_default_context(cafile=self.folder / "ca.crt")
        tls.verify_flags |= ssl.VERIFY_X509_STRICT  # as Python 3.13 has it
        if files:
            tls.load_cert_chain(*files)
        visitor = Visitor(port, client_id, tls, login)
        self.callback(visitor.close)
        return visitor


class Visitor:
    """MQTT 5, in which the broker says whether it took a message."""

    def __init__(self, port, client_id, tls, login):
        self._answers, self._topics = {}, []
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5)
        client.on_connect = lambda _c, _d, _f, code, _p: self._answers.update(connect=code)
        client.on_publish = lambda _c, _d, mid, code, _p: self._answers.update({mid: code})
        client.on_subscribe = lambda _c, _d, mid, codes, _p: self._answers.update({mid: codes[0]})
        client.on_message = lambda _c, _d, message: self._topics.append(message.topic)
        client.tls_set_context(tls)
        if login:
            client.username_pw_set(*login)
        with suppress(OSError):
            client.connect("127.0.0.1", port)
        self.admitted = self._granted("connect")

    def publish(self, topic, payload=b"x"):
        return self._granted(self._client.publish(topic, payload, 1).mid)

    def subscribe(self, topic):
        """Whether the broker answered, which it does after all that it sent before."""
        return self._granted(self._client.subscribe(topic)[1])

    def heard(self):
        assert self.subscribe("nothing")
        return set(self._topics)

    def close(self):
        if sock := self._client.socket():
            sock.close()
        self._client._reset_sockets()  # paho leaves its wake-up sockets to the collector

    def _granted(self, key):
        deadline = time.monotonic() + 30
        while key not in self._answers and self._client.socket() and time.monotonic() < deadline:
            self._client.loop(0.05)
        return key in self._answers and not self._answers[key].is_failure


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
