"""Real PostgreSQL and Redis servers on free loopback ports, which can be killed and started again."""

import contextlib
import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg
import redis

from tests.support.processes import eventually, free_port

# A parent-death signal is sent when the parent *thread* ends, so one lasting thread starts every server.
_PARENT = ThreadPoolExecutor(1)
_NOBODY = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.


def program(name):
    """Debian and Ubuntu keep PostgreSQL's programs off the PATH."""
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert found, f"the tests need {name}: apt install postgresql redis-server"
    return found


def _own(ending, *command):
    """The command as an ordinary user, sent the signal `ending` when this process ends."""
    user = [f"--reuid={_NOBODY.pw_uid}", f"--regid={_NOBODY.pw_gid}", "--clear-groups"] if _NOBODY else []
    return ["setpriv", *user, f"--pdeathsig={ending.name}", *map(str, command)]


class _Server:
    """`parent` is where its files go. It must be a folder that any user may enter."""

    def __init__(self, password, parent, arguments):
        self.arguments = arguments
        self.password = password or secrets.token_hex(16)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"{type(self).__name__.lower()}-", dir=parent))
        if _NOBODY:
            os.chown(self.folder, _NOBODY.pw_uid, _NOBODY.pw_gid)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.send_signal(self.ending)
            self.process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        """Returns once it answers. After `kill`, it has the same address and the same data."""
        output = self.folder / "output"
        with output.open("ab") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": log, "start_new_session": True}
            command = _own(self.ending, *self._command(), *self.arguments)
            self.process = _PARENT.submit(subprocess.Popen, command, **options).result()
        eventually(lambda: self.process.poll() is not None or self._answers())
        assert self.process.poll() is None, output.read_text()

    def kill(self):
        """`kill -9`, of the server and all its children."""
        main = psutil.Process(self.process.pid)
        main.suspend()
        family = [main, *main.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()
        eventually(lambda: not any(map(_lives, family)))


def _lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Postgres(_Server):
    """Unless `durable`, it does not wait for the disk. Commits outlive `kill` either way."""

    ending = signal.SIGQUIT  # At once, but with its children and its shared memory.

    def __init__(self, password=None, parent=None, *, user="tests", durable=False, arguments=()):
        super().__init__(password, parent, arguments)
        self.user, self.durable = user, durable
        self.url = self._url("postgres")
        self._numbers = itertools.count()

    def new_database(self, template=None, name=None):
        """The URL of an empty database, or of a copy of the one at the URL `template`."""
        name = name or f"test{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {_name(template) if template else 'template0'}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {_name(url)} WITH (FORCE)")

    def _url(self, name):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def _command(self):
        cluster = self.folder / "cluster"
        if not cluster.exists():
            (self.folder / "password").write_text(self.password)
            (self.folder / "password").chmod(0o644)
            access = [f"--username={self.user}", "--pwfile=password", "--auth=scram-sha-256"]
            # Text sorts by language, as on most real servers, and unlike SQLite.
            text = ["--encoding=UTF8", "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US"]
            command = _own(self.ending, program("initdb"), "--no-sync", *access, *text, cluster)
            subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
        options = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # Otherwise `kill` leaves files in /dev/shm.
            "max_connections": 200,
            "timezone": "Asia/Kolkata",  # Nothing may count on the server's being in UTC.
            "fsync": self.durable,
        }
        return [program("postgres"), "-D", cluster, *(f"--{key}={value}" for key, value in options.items())]

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            self._execute("SELECT 1")
            return True


def _name(url):
    return url.rpartition("/")[2]


class Redis(_Server):
    """It keeps an append-only file, as the one in docker-compose.yml does, unless not `durable`."""

    ending = signal.SIGKILL

    def __init__(self, password=None, parent=None, *, durable=True, arguments=()):
        super().__init__(password, parent, arguments)
        self.durable = durable
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def _command(self):
        place = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", self.password]
        keeping = ["--save", "", "--appendonly", "yes" if self.durable else "no"]
        return [program("redis-server"), *place, *keeping]

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError), redis.from_url(self.url) as client:
            return client.ping()
