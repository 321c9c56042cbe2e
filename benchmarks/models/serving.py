"""Servers on loopback, for benchmarks and tests."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3

START_SECONDS = 300
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "WANDB_MODE": "disabled",
    "AWS_EC2_METADATA_DISABLED": "true",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
# The module that `vllm serve` runs. The command itself needs packages that the CPU build lacks.
VLLM_SERVE = ("-m", "vllm.entrypoints.launchers.api_server.entry")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def launch(command: Sequence[object], port: int, log: Path) -> subprocess.Popen[bytes]:
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("a") as file:
        return subprocess.Popen(arguments, env=os.environ | ENVIRONMENT, stdout=file, stderr=file)


def wait_until_healthy(process: subprocess.Popen[bytes], url: str, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(urllib3.exceptions.HTTPError):
            if urllib3.request("GET", f"{url}/health", retries=False, timeout=5).status == 200:
                return
        time.sleep(0.5)
    raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}")


@contextmanager
def serving(command: Sequence[object], log: Path) -> Iterator[str]:
    with launch(command, port := free_port(), log) as process:
        try:
            wait_until_healthy(process, url := f"http://127.0.0.1:{port}", log)
            yield url
        finally:
            process.terminate()
