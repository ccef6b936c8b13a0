"""From init to models over TLS, with the generated files as they are."""

import math
import os
import pty
import threading
import time
from contextlib import contextmanager, suppress

from fleetfit.remote import Remote
from fleetfit_core.errors import BrokerError
from tests.broker_coordinator.enrolment.gateway import Gateway
from tests.processes import Service, fleetfit, wait_for

SOURCES = {
    "dht": 'interval = 0.02\n[[sources]]\nkind = "iio"\nroot = "sys"\n',
    "joined": 'interval = 0.02\n[[sources]]\nkind = "iio"\nroot = "sys"\n'
    'channels.humidity = "humidity"\n[[sources]]\nkind = "w1"\nroot = "w1"\n',
    "arduino": '[[sources]]\nkind = "serial"\nport = "tty"\n'
    'columns = ["humidity", "temperature"]\n',
}


def set_attribute(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("next").write_text(f"{value}\n")
    path.with_name("next").replace(path)


@contextmanager
def weather(home):
    """Keeps the fake sysfs trees and the pty supplied with one slow daily cycle."""
    board, port = pty.openpty()
    os.set_blocking(board, False)
    (home / "arduino/tty").symlink_to(os.ttyname(port))
    done = threading.Event()

    def measure():
        step = 0
        while not done.wait(0.02):
            step += 1
            humidity = 60 + 20 * math.sin(step / 10)
            millidegrees = round(1000 * (40 - 0.3 * humidity))
            for node in ("dht", "joined"):
                device = home / node / "sys/iio:device0"
                set_attribute(device / "in_humidityrelative_input", round(1000 * humidity))
                set_attribute(device / "in_temp_input", millidegrees)
                set_attribute(device / "name", "dht11@4")
            scratchpad = "72 01 4b 46 7f ff 0e 10 57"
            set_attribute(
                home / "joined/w1/28-0001/w1_slave",
                f"{scratchpad} : crc=57 YES\n{scratchpad} t={millidegrees}",
            )
            with suppress(BlockingIOError):  # nobody reads yet
                os.write(board, f"{humidity:.1f},{millidegrees / 1000}\n".encode())

    thread = threading.Thread(target=measure)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        os.close(board)
        os.close(port)


def test_nodes_with_real_interfaces_get_models_over_tls_until_revoked():
    with Gateway() as gateway:
        for node, sources in SOURCES.items():
            (gateway.folder / "sources.toml").write_text(sources)
            gateway.enroll(node)
        with gateway.config.open("a") as file:
            file.write("[timing]\nsettle = 0.5\nretry = 1\n")
        gateway.start().enter_context(weather(gateway.home))
        configs = {node: gateway.home / node / "agent.toml" for node in SOURCES}
        services = {
            name: gateway.enter_context(Service("agent", config))
            for name, config in configs.items()
        }
        services["coordinator"] = gateway.enter_context(Service("coordinator", gateway.config))

        def logs():
            return "\n".join(each.log.read_text() for each in (gateway.broker, *services.values()))

        def served():
            time.sleep(0.3)  # each look is a TLS connection
            with suppress(BrokerError), Remote(gateway.config) as remote:
                nodes = remote.ask("status").view.nodes
                return {name for name, node in nodes.items() if node.online and node.origin}

        wait_for(lambda: served() == set(SOURCES), "every node to have a model", explain=logs)

        for config in (configs["arduino"], gateway.config):
            checked = fleetfit("check", "--config", config)
            assert checked.returncode == 0, checked.stdout + checked.stderr
            assert "it is running, and the broker hears it" in checked.stdout
        for identity in ("arduino", "coordinator"):  # so neither was evicted
            assert gateway.broker.log.read_text().count(f" as {identity} (") == 1

        gateway.command("revoke", "dht")
        everything = logs()
        gateway.restart()
        refusal = "our certificate is revoked"
        wait_for(lambda: refusal in services["dht"].log.read_text(), "a reason", explain=logs)
        wait_for(lambda: served() == {"joined", "arduino"}, "the others to return", explain=logs)

        everything += logs() + gateway.printed
        keys = [key.read_text().splitlines()[1] for key in gateway.home.rglob("*.key")]
        assert len(keys) == 7 and not any(key in everything for key in keys)
