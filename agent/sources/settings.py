"""One `[[sources]]` table of agent.toml."""

from typing import Annotated

from pydantic import Discriminator

from agent.sources.command import Command
from agent.sources.file import File
from agent.sources.hwmon import Hwmon
from agent.sources.iio import Iio
from agent.sources.mqtt import Mqtt
from agent.sources.onewire import OneWire
from agent.sources.plugin import Plugin
from agent.sources.serial_port import SerialPort
from agent.sources.simulated import Simulated

SourceSettings = Annotated[
    File | Iio | OneWire | Hwmon | SerialPort | Command | Mqtt | Simulated | Plugin,
    Discriminator("kind"),
]
