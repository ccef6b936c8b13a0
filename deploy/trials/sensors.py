"""Stands in for a DHT22 in sysfs and a serial light sensor, in the container of systemd.sh."""

import math
import os
import pty
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

device = Path("/sys/bus/iio/devices/iio:device0")
device.mkdir(parents=True)
(device / "name").write_text("dht11@4\n")

board, port = pty.openpty()
os.set_blocking(board, False)
terminal = Path(os.ttyname(port))
shutil.chown(terminal, "root", "dialout")
terminal.chmod(0o660)
Path("/dev/ttyTRIAL").symlink_to(terminal)

for step in count():
    humidity = 60 + 20 * math.sin(step / 20)
    for name, value in (("humidityrelative", humidity), ("temp", 40 - 0.3 * humidity)):
        (device / "next").write_text(f"{1000 * value:.0f}\n")
        (device / "next").replace(device / f"in_{name}_input")
    with suppress(BlockingIOError):  # nobody reads
        os.write(board, f"{step % 100}\n".encode())
    time.sleep(0.1)
