"""Starts servers in a temporary folder, waits for them, and stops them."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
# A JVM starts slowly on two busy cores.
START_SECONDS = 600
POLL_SECONDS = 0.2


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log: Path

    def await_line(self, text: str) -> None:
        """Waits until the server has printed `text`. If it ends instead, so does this program."""
        deadline = time.monotonic() + START_SECONDS
        while text not in (printed := self.log.read_text(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{printed}\nThe server {self.log.parent.name} did not start.")
            time.sleep(POLL_SECONDS)

    def stop(self) -> None:
        """Kills the server with all its children. Its data is thrown away, so it need not save any."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@dataclass
class Servers:
    root: Path
    # Leaving it stops all servers.
    stack: ExitStack

    def folder(self, name: str) -> Path:
        folder = self.root / name
        folder.mkdir(exist_ok=True)
        return folder

    def start(self, name: str, command: Sequence[str | Path], variables: Mapping[str, str] = {}) -> Server:
        log = self.folder(name) / "log"
        # The machine's own Hadoop, Hive or Spark must not be joined by accident.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HADOOP", "HIVE", "SPARK"))}
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=log.parent,
                env=inherited | dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        server = Server(process, log)
        self.stack.callback(server.stop)
        return server
