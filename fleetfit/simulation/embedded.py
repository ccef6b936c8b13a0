"""amqtt as a process of its own, for machines without mosquitto. It ends when its input closes."""

import asyncio
import os
import sys

from amqtt.broker import Broker


async def serve(port: int) -> None:
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    await Broker(config).start()
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)  # it holds nothing worth an orderly shutdown, which waits for every client


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
