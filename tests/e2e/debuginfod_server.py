"""Runs a debuginfod server on the loopback interface for the duration of a test."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager


def make_client_environment(port, cache):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return {**environment, "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": str(cache)}


def wait_until_served(server, port, build_id):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 60
    while True:
        try:
            return opener.open(f"http://127.0.0.1:{port}/buildid/{build_id}/debuginfo", timeout=10).close()
        except OSError:
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)


@contextmanager
def serve_debuginfod(directory, build_ids):
    """Serve `directory`/served, and yield the environment of a client whose cache is `directory`/cache."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = make_client_environment(port, directory / "cache")
    command = ["debuginfod", "-F", "-p", str(port), "-d", ":memory:", "-c", "1", str(directory / "served")]
    with subprocess.Popen(command, env={**environment, "DEBUGINFOD_URLS": ""}, stderr=subprocess.DEVNULL,
                          stdout=subprocess.DEVNULL) as server:
        try:
            for build_id in build_ids:
                wait_until_served(server, port, build_id)
            yield environment
        finally:
            server.kill()
