"""A real mosquitto on loopback, and a subscriber that shares no code with the product."""

import shutil
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from fleetfit.simulation.broker import free_port
from tests.processes import wait_for

OPEN = "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"


class Mosquitto:
    """Use it in a `with` block. `{port}` in the config stands for the port."""

    def __init__(self, folder, config=OPEN, port=None):
        self.program = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
        if not self.program:
            pytest.skip("mosquitto is not installed")
        self.port = port or free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config, self.log = folder / "mosquitto.conf", folder / "mosquitto.log"
        self.config.write_text(config.replace("{port}", str(self.port)))
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "-c", self.config], stdout=log, stderr=log
            )
        wait_for(self._listens, "mosquitto to listen", explain=self.log.read_text)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True


class Subscriber:
    """Collects (topic, payload) pairs in `messages`. Use it in a `with` block."""

    def __init__(self, port, topic="#"):
        self.messages = []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.reconnect_delay_set(0.1, 0.1)
        self._subscribed = threading.Event()
        self.client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_message = lambda _c, _d, m: self.messages.append((m.topic, m.payload))
        self.client.connect("127.0.0.1", port)

    def __enter__(self):
        self.client.loop_start()
        assert self._subscribed.wait(20)
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def payloads(self, ending):
        return [payload for topic, payload in list(self.messages) if topic.endswith(ending)]
