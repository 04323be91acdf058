"""Hosts in network namespaces on this machine, joined by a switch that delays, loses and counts their packets.

Importing this changes nothing. `isolate` leaves the machine's network for good, so no packet can reach anything else.
"""

import fcntl
import multiprocessing
import os
import random
import select
import struct
import subprocess
import sys
import time
from collections import deque

ISOLATED = "EVORAY_ISOLATED"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
MTU = 65_000
"""Packets are large, so that a switch in Python can carry a model."""
LAST_BYTE_OF_DESTINATION = 19


def isolate() -> None:
    """Start this script again in namespaces of its own, whose processes all end with it. It needs root."""
    if ISOLATED not in os.environ:
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvpe("unshare", [*unshare, "sh", "-c", '"$@"; exit', "sh", *sys.orig_argv], os.environ | {ISOLATED: "1"})
    shell("mount -t tmpfs none /run && ip link set lo up")


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


def address(host: int) -> str:
    return f"10.77.0.{host + 1}"


class Network:
    """Host 0 is this process's own namespace."""

    def __init__(self, hosts: int, delay: float, loss: float) -> None:
        self.delay, self.loss, self.links = delay, loss, list(map(_link, range(hosts)))
        self.carried = multiprocessing.RawValue("q")
        """The bytes that have crossed the switch."""
        self._cut_until = multiprocessing.RawArray("d", hosts)
        multiprocessing.Process(target=self._switch, daemon=True).start()

    def start(self, host: int, script: str) -> subprocess.Popen:
        """Run a shell script on a host. Killing the process that is returned kills all that the script has started."""
        inside = ["nsenter", f"--net=/run/netns/host{host}"] if host else []
        own = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"] if host else []
        return subprocess.Popen([*inside, *own, "sh", "-c", script], stdout=subprocess.DEVNULL)

    def cut_off(self, host: int, seconds: float) -> None:
        self._cut_until[host] = time.monotonic() + seconds

    def _switch(self) -> None:
        waiting, rng = deque[tuple[float, int, bytes]](), random.Random(0)
        while True:
            pause = max(0, waiting[0][0] - time.monotonic()) if waiting else None
            for link in select.select(self.links, [], [], pause)[0]:
                packet, now = os.read(link, MTU), time.monotonic()
                ends = self.links.index(link), packet[LAST_BYTE_OF_DESTINATION] - 1
                is_ours = packet[0] >> 4 == 4 and 0 <= ends[1] < len(self.links)
                if is_ours and all(self._cut_until[end] < now for end in ends) and rng.random() >= self.loss:
                    waiting.append((now + self.delay, self.links[ends[1]], packet))
            while waiting and waiting[0][0] <= time.monotonic():
                self.carried.value += os.write(*waiting.popleft()[1:])


def _link(host: int) -> int:
    """Give a host its interface, and return the switch's end of it."""
    link, name, ip = os.open("/dev/net/tun", os.O_RDWR), f"host{host}", "ip"
    fcntl.ioctl(link, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN | IFF_NO_PI))
    if host:
        ip = f"ip -netns {name}"
        shell(f"ip netns add {name} && ip link set {name} netns {name} && {ip} link set lo up")
    shell(f"{ip} address add {address(host)}/24 dev {name} && {ip} link set {name} mtu {MTU} up")
    return link
