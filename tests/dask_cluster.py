"""A real scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client

STARTUP_TIMEOUT = 300


class LoopbackCluster:
    """Each worker has a separate cache directory, as if on a separate machine."""

    def __init__(self, directory):
        self.directory, self.workers, self._processes = Path(directory), {}, []
        scheduler_file = self.directory / "scheduler.json"
        self.scheduler = self._start_process(
            "scheduler", "--port", 0, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", scheduler_file
        )
        deadline = time.monotonic() + STARTUP_TIMEOUT
        while not (scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(scheduler_file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def start_workers(self, *names, threads=1, **environment):
        for name in names:
            options = ("--no-nanny", "--nthreads", threads, "--name", name, "--dashboard-address", "127.0.0.1:0")
            cache = {"MALGWI_CACHE": str(self.directory / name)}
            self.workers[name] = self._start_process("worker", self.address, *options, **cache | environment)
        self._wait_for_workers()

    def kill_worker(self, name):
        worker = self.workers.pop(name)
        worker.kill()
        worker.wait()

    def remove_worker(self, name):
        """Kill a worker, and wait until the scheduler has removed it."""
        self.kill_worker(name)
        self._wait_for_workers()

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _wait_for_workers(self):
        deadline = time.monotonic() + STARTUP_TIMEOUT
        while len(self.client.nthreads()) != len(self.workers):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def _start_process(self, role, *options, **environment):
        command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", "--no-dashboard", *map(str, options)]
        with (self.directory / "log").open("a") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=self.directory, env=os.environ | environment, stderr=log)
            )
        return self._processes[-1]
