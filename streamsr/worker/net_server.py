"""The net server: the one process on a machine that uses the accelerator, on behalf of all the workers."""

import threading
from contextlib import suppress
from multiprocessing.connection import wait
from typing import NoReturn

from setproctitle import setproctitle

from streamsr.core import local_socket
from streamsr.inference.serving import NetServer
from streamsr.worker.children import cores
from streamsr.worker.helpers import HEARTBEAT_S, KeeperLink

MAX_AT_ONCE = 8


def main() -> NoReturn:
    setproctitle("streamsr net server")
    keeper, server = KeeperLink(), NetServer(min(cores(), MAX_AT_ONCE))
    while True:
        with server.turns:  # If the device hangs, no turn comes, and the keeper replaces this process.
            keeper.beat()
        if wait([keeper.listener], HEARTBEAT_S):
            with suppress(OSError):
                threading.Thread(target=server.serve, args=(local_socket.accept(keeper.listener),), daemon=True).start()


if __name__ == "__main__":
    main()
