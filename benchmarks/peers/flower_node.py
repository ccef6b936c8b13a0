"""A Flower server or client that does no work. It runs in Flower's own environment.

server ADDRESS CLIENTS ROUNDS BYTES  prints the median round time, in seconds
client ADDRESS BYTES
"""

import statistics
import sys
import time

import flwr
import numpy as np


def serve(address: str, clients: int, rounds: int, size: int) -> None:
    ends: list[float] = []
    parameters = flwr.common.ndarrays_to_parameters([np.zeros(size // 8)])

    class Relay(flwr.server.strategy.FedAvg):
        def aggregate_fit(self, *_: object) -> tuple[object, dict[str, float]]:
            ends.append(time.perf_counter())
            return parameters, {}

    strategy = Relay(
        fraction_evaluate=0,
        min_fit_clients=clients,
        min_available_clients=clients,
        initial_parameters=parameters,
    )
    config = flwr.server.ServerConfig(num_rounds=rounds)
    flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    print(statistics.median(np.diff(ends)))


def answer(address: str, size: int) -> None:
    import sklearn.svm  # noqa: F401 - a client that trains has it loaded

    class Echo(flwr.client.NumPyClient):
        def fit(self, *_: object) -> tuple[list[np.ndarray], int, dict[str, float]]:
            return [np.zeros(size // 8)], 1, {}

    flwr.client.start_client(server_address=address, client=Echo().to_client(), insecure=True)


if __name__ == "__main__":
    role, address, *numbers = sys.argv[1:]
    (serve if role == "server" else answer)(address, *map(int, numbers))
