"""A real PostgreSQL on a free loopback port. It refuses to run as root, so root starts it as `nobody`."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import free_port, wait_for

PASSWORD = "p@ss:wörd/%41"


class Postgres:
    def __init__(self):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.folder = Path(tempfile.mkdtemp(prefix="millside-pg-"))  # pytest's own is closed to other users
        self.port = free_port()
        self.url = f"postgresql://mes@127.0.0.1:{self.port}/postgres"
        self.how = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        (self.folder / "password").write_text(PASSWORD, "utf-8")
        if os.geteuid() == 0:
            self.how |= {"user": "nobody", "group": "nogroup", "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--no-sync", "--no-locale", "-E", "UTF8", "-U", "mes", "-A", "scram-sha-256"]
        subprocess.run(
            [self.programs / "initdb", *options, "--pwfile=password", "data"], check=True, **self.how
        )
        self.start()

    def start(self):
        options = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen([self.programs / "postgres", *options], **self.how)
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_for(lambda: subprocess.run(ready).returncode == 0)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def connect(self):
        return psycopg.connect(self.url, password=PASSWORD, autocommit=True)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
