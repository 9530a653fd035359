"""A real PostgreSQL of our own, which tests may stop and start."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.harness.system import eventually, free_port, is_listening, require


class Postgres:
    def __init__(self):
        self.bin = Path(require("initdb")).resolve().parent
        self.port = free_port()
        self.url = self._url("postgres")
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="pqc-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=pqc", "--encoding=UTF8", "--locale=C")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        """As in a crash: without a checkpoint or a goodbye."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def behind_pgbouncer(self, url):
        """The URL of the same database through a PgBouncer that pools by session."""
        port, settings = free_port(), self._folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=pqc\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\ndefault_pool_size = 100\n"
        )
        with subprocess.Popen([require("pgbouncer"), "--quiet", settings], user=self._user) as bouncer:
            try:
                eventually(lambda: is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                bouncer.kill()

    def _url(self, database):
        return f"postgresql://pqc@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *args):
        command = [self.bin / program, *args, f"--pgdata={self._folder / 'data'}"]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
