"""Real servers on loopback. Each starts once in a test process, and each test gets an empty part of it."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import boto3
import psycopg2
import pymysql
import pytest

HOST = "127.0.0.1"
PASSWORD = "s3cret-of-the-tests"
USER = pwd.getpwuid(os.geteuid())
# The databases refuse to run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else USER
_AS_ACCOUNT = (
    {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
)
_START_SECONDS = 90


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    give_up = pytest.fail if os.environ.get("RECON_REQUIRE_SERVERS") == "1" else pytest.skip
    return give_up(f"{name} is not installed; .ci/run names the Debian packages")


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(
        [program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True
    )
    return path


def public_key(path):
    return Path(f"{path}.pub").read_text().strip()


@contextmanager
def _server_folder(owner=ACCOUNT):
    """Outside pytest's own folders, which only their owner may enter."""
    with tempfile.TemporaryDirectory(prefix="recon-server-") as folder:
        os.chown(folder, owner.pw_uid, -1)
        yield Path(folder)


def _prepare(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, **_AS_ACCOUNT)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(command, folder, connect, stop=signal.SIGKILL, account=_AS_ACCOUNT):
    log = folder / "log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **account)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(connect):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        server.send_signal(stop)
        server.wait()


def _answers(connect):
    try:
        connect().close()
    except (OSError, psycopg2.OperationalError, pymysql.OperationalError):
        return False
    return True


def _fresh_name():
    return f"t{uuid4().hex[:12]}"


@dataclass(frozen=True)
class Sftp:
    port: int
    keys: Path
    """Has `client`, `known_hosts`, and the host keys `ed25519`, `ecdsa` and `rsa`."""
    folder: Path
    """A test's own is directly in the login folder."""

    @property
    def origin(self):
        return f"sftp://{USER.pw_name}@{HOST}:{self.port}"

    @property
    def url(self):
        """Of the folder that `put` writes to."""
        return f"{self.origin}{self.folder}"

    @property
    def settings(self):
        return {"known_hosts": str(self.keys / "known_hosts"), "key_file": str(self.keys / "client")}

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path


@pytest.fixture(scope="session")
def sshd():
    port = free_port()
    with _server_folder(USER) as keys:
        host_keys = [make_key(keys / kind, kind) for kind in ("ed25519", "ecdsa", "rsa")]
        (keys / "authorized").write_text(public_key(make_key(keys / "client")) + "\n")
        (keys / "known_hosts").write_text(f"[{HOST}]:{port} {public_key(host_keys[0])}\n")
        (home := keys / "home").mkdir()
        config = [
            f"ListenAddress {HOST}:{port}",
            *(f"HostKey {key}" for key in host_keys),
            f"AuthorizedKeysFile {keys / 'authorized'}",
            "Subsystem sftp internal-sftp",
            f"ForceCommand internal-sftp -d {home}",
            "DisableForwarding yes",
            "PidFile none",
            "StrictModes no",
            "PasswordAuthentication no",
            "PermitUserRC no",
        ]
        (keys / "config").write_text("\n".join(config) + "\n")
        if os.geteuid() == 0:  # Root's sshd needs this empty folder, which its service would have made.
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        command = [program("sshd"), "-D", "-e", "-f", keys / "config"]
        with _serving(command, keys, partial(socket.create_connection, (HOST, port)), account={}):
            yield Sftp(port, keys, home)


@pytest.fixture
def sftp(sshd):
    return replace(sshd, folder=sshd.folder / _fresh_name())


@dataclass(frozen=True)
class S3:
    endpoint_url: str
    bucket: str
    client: object

    @property
    def url(self):
        return f"s3://{self.bucket}"

    @property
    def settings(self):
        return {"endpoint_url": self.endpoint_url}

    def put(self, name, content):
        self.client.put_object(Bucket=self.bucket, Key=name, Body=content)


@pytest.fixture(scope="session")
def moto():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    connect = partial(socket.create_connection, (HOST, port))
    with _server_folder(USER) as folder, _serving(command, folder, connect, account={}):
        yield f"http://{HOST}:{port}"


@pytest.fixture
def s3(moto, monkeypatch, tmp_path):
    """Also replaces the AWS settings of the environment, so that nothing leaves loopback."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
        "BOTO_CONFIG": tmp_path / "boto-config",
        "no_proxy": HOST,
    }.items():
        monkeypatch.setenv(name, str(value))
    with closing(boto3.Session().client("s3", endpoint_url=moto)) as client:
        client.create_bucket(Bucket=(bucket := _fresh_name()))
        yield S3(moto, bucket, client)


@dataclass(frozen=True)
class Database:
    """The login may write, so that only Recon itself keeps a query from doing so."""

    scheme: str
    port: int
    name: str

    @property
    def url(self):
        return f"{self.scheme}://recon:{PASSWORD}@{HOST}:{self.port}/{self.name}"

    @property
    def settings(self):
        return {"url_env": f"SHOP_{self.scheme.upper()}_URL"}

    def connect(self):
        """In autocommit, with UTC as the session's zone."""
        login = {
            "host": HOST,
            "port": self.port,
            "user": "recon",
            "password": PASSWORD,
            "database": self.name,
        }
        if self.scheme == "mariadb":
            return pymysql.connect(**login, autocommit=True, ssl_disabled=True)
        connection = psycopg2.connect(**login)
        connection.autocommit = True
        return connection

    def sql(self, statement, values=None):
        """Run one statement, with %s for each value, and return its rows."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statement, values)
            return list(cursor.fetchall()) if cursor.description else []

    def insert(self, table, rows):
        self.sql(f"INSERT INTO {table} VALUES {', '.join(['%s'] * len(rows))}", list(map(tuple, rows)))

    def fresh(self, monkeypatch):
        """An empty database beside this one, with its URL in the variable that `settings` names."""
        database = Database(self.scheme, self.port, _fresh_name())
        self.sql(f"CREATE DATABASE {database.name}")
        monkeypatch.setenv(database.settings["url_env"], database.url)
        return database


@contextmanager
def running_postgres():
    database = Database("postgresql", free_port(), "postgres")
    with _server_folder() as folder:
        (folder / "password").write_text(PASSWORD)
        os.chown(folder / "password", ACCOUNT.pw_uid, -1)
        login = ["--username=recon", "--pwfile=password", "--auth=scram-sha-256"]
        _prepare([program("initdb"), "data", *login, "--encoding=UTF8", "--locale=C", "--no-sync"], folder)
        options = [
            f"--listen_addresses={HOST}",
            "--unix_socket_directories=",
            "--fsync=off",
            "--timezone=UTC",
        ]
        command = [program("postgres"), "-D", "data", f"--port={database.port}", *options]
        with _serving(command, folder, database.connect, stop=signal.SIGQUIT):
            yield database


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as database:
        yield database


@pytest.fixture(scope="session")
def control_server(postgres_server):
    """Its locale does not sort by bytes, and its zone is not UTC."""
    database = replace(postgres_server, name="control")
    postgres_server.sql("CREATE DATABASE control TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    postgres_server.sql("ALTER DATABASE control SET timezone = 'America/St_Johns'")
    with closing(database.connect()) as connection:
        yield database, connection


@pytest.fixture
def on_postgres(control_server, monkeypatch):
    """Sets RECON_DATABASE_URL. Tests share the tables, as emptying costs far less than making them."""
    database, connection = control_server
    with connection.cursor() as cursor:
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'recon'")
        tables = [name for (name,) in cursor if name != "alembic_version"]
        emptying = [f"DELETE FROM recon.{name}" for name in tables]
        cursor.execute(";".join(["SET session_replication_role = replica", *emptying]))
    monkeypatch.setenv("RECON_DATABASE_URL", database.url)
    return database


@pytest.fixture(scope="session")
def redis_server():
    """Its URL, without a database's number."""
    port = free_port()
    options = ["--bind", HOST, "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    connect = partial(socket.create_connection, (HOST, port))
    with _server_folder() as folder, _serving([program("redis-server"), *options], folder, connect):
        yield f"redis://:{PASSWORD}@{HOST}:{port}"


@pytest.fixture(scope="session")
def mariadb_server():
    """As it is installed: without the time zone tables."""
    database = Database("mariadb", free_port(), "mysql")
    with _server_folder() as folder:
        (folder / "login.sql").write_text(
            f"CREATE USER recon@'{HOST}' IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO recon@'{HOST}';\n"
        )
        os.chown(folder / "login.sql", ACCOUNT.pw_uid, -1)
        files = [
            "--no-defaults",
            f"--datadir={folder}/data",
            f"--tmpdir={folder}",
            "--innodb-log-file-size=8M",
        ]
        _prepare([program("mariadb-install-db"), *files, "--skip-test-db", "--skip-name-resolve"], folder)
        address = [f"--bind-address={HOST}", f"--port={database.port}", f"--socket={folder}/socket"]
        options = ["--skip-name-resolve", "--character-set-server=utf8mb4", "--default-time-zone=+00:00"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
        _prepare([program("openssl"), "req", "-x509", *key, "-subj", "/CN=tests", "-out", "cert.pem"], folder)
        options += [f"--ssl-cert={folder}/cert.pem", f"--ssl-key={folder}/key.pem"]
        command = [program("mariadbd"), *files, *address, *options, f"--init-file={folder}/login.sql"]
        with _serving(command, folder, database.connect):
            yield database


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    return postgres_server.fresh(monkeypatch)


@pytest.fixture
def mariadb(mariadb_server, monkeypatch):
    return mariadb_server.fresh(monkeypatch)


@pytest.fixture(params=["postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)
