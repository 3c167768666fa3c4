"""A real MariaDB on a free loopback port."""

import getpass
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql

from tests.support import free_port, wait_for
from tests.support.postgres import PASSWORD

MARIADBD = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


class MariaDb:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="millside-maria-"))
        self.port = free_port()
        self.url = f"mysql+pymysql://mes@127.0.0.1:{self.port}/mes"
        (self.folder / "mes").mkdir()
        options = [
            f"--user={getpass.getuser()}",
            f"--datadir={self.folder}",
            f"--socket={self.folder}/socket",
        ]
        options += [f"--port={self.port}", "--bind-address=127.0.0.1", "--skip-grant-tables", "--skip-innodb"]
        options += ["--default-storage-engine=Aria", "--character-set-server=utf8mb4"]
        self.process = subprocess.Popen([MARIADBD, "--no-defaults", *options], stderr=subprocess.DEVNULL)
        wait_for(self._answers)

    def _answers(self):
        with suppress(pymysql.OperationalError), self.connect():
            return True

    @contextmanager
    def connect(self):
        address = {"host": "127.0.0.1", "port": self.port, "user": "mes", "password": PASSWORD.encode()}
        with pymysql.connect(**address, database="mes", autocommit=True) as connection:
            yield connection.cursor()

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
