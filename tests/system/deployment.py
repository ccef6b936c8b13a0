"""A coordinator and agents as processes, with the minimal configs, watched from outside."""

import json
from contextlib import ExitStack

from fleetfit.remote import Remote
from fleetfit_core.config import Connection
from fleetfit_core.errors import BrokerError
from tests.memory import line
from tests.processes import Service, wait_for

COORDINATOR = """\
broker = "{url}"
state_dir = "state"
[task]
target = "y"
features = ["x"]
model = "svr"
"""
AGENT = """\
node = "{node}"
broker = "{url}"
state_dir = "state"
{keys}
[[sources]]
kind = "file"
path = "{node}.csv"
"""


class Deployment(ExitStack):
    def __init__(self, folder, url):
        super().__init__()
        self.folder, self.url, self.services = folder, url, {}

    def coordinator(self, tables="", **options):
        return self._start(
            "coordinator", "coordinator", COORDINATOR.format(url=self.url) + tables, **options
        )

    def agent(self, node, readings, keys="", url=None, **options):
        (self.folder / f"{node}.csv").write_text("x,y\n")
        self.append(node, readings)
        return self._start(
            "agent", node, AGENT.format(node=node, url=url or self.url, keys=keys), **options
        )

    def append(self, node, readings):
        with (self.folder / f"{node}.csv").open("a") as file:
            file.writelines(f"{reading['x']},{reading['y']}\n" for reading in readings)

    def view(self):
        try:
            with Remote(Connection(broker=self.url)) as remote:
                return remote.ask("status").view
        except BrokerError:
            return None

    def wait(self, condition, what):
        def holds():
            view = self.view()
            return view if view and condition(view) else None

        return wait_for(holds, what, explain=self.logs)

    def settle(self):
        """Wait until every agent is online with a model, and no cycle runs."""
        agents = len(self.services) - 1

        def is_settled(view):
            served = [n for n in view.nodes.values() if n.online and n.origin and not n.need]
            return len(served) == agents and not view.busy

        return self.wait(is_settled, "every node to have a model")

    def next_prediction(self, subscriber, node):
        """Append a reading to the node's file, and return what the node publishes for it."""
        reading = line(1, seed=len(subscriber.messages))[0]
        self.append(node, [reading])

        def published():
            predictions = map(json.loads, subscriber.payloads(f"/{node}/main/prediction"))
            return next((p for p in predictions if p["actual"] == reading["y"]), None)

        return wait_for(published, f"a prediction from {node}", explain=self.logs)

    def logs(self):
        return "\n".join(f"--- {name}\n{s.log.read_text()}" for name, s in self.services.items())

    def _start(self, kind, name, text, **options):
        config = self.folder / f"{name}.toml"
        config.write_text(text)
        self.services[name] = self.enter_context(Service(kind, config, **options))
        return self.services[name]
