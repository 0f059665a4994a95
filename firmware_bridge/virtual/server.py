"""The process of a virtual rig that runs in real time."""

import contextlib
import sys
import time
from multiprocessing.connection import Connection

from firmware_bridge.virtual.board import VirtualBoard
from firmware_bridge.virtual.terminal import Terminal


def _serve(client: Connection) -> None:
    """Run the board that a `VirtualRig` asks for, until that goes away."""
    terminal = Terminal(VirtualBoard(*client.recv()))
    start_s = time.monotonic()
    client.send((terminal.port, start_s))
    for asked in terminal.run_in_real_time(start_s, client.fileno()):
        if asked:
            if fault := client.recv():
                terminal.board.inject(fault)
            client.send(terminal.board.truth())


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
