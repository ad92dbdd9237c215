"""A team server that runs the commands and environment of docker-compose.yml natively, without Docker."""

import getpass
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from tests.support.server import COMMAND, TIMEOUT_SECONDS, Server, find_free_port, require_program, wait_until

COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.yml"
POSTGRES_DIRECTORIES = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def load_compose_services(variables):
    def substitute_variable(match):
        name, operator, default = match.groups()
        return variables[name] if operator == "?" else variables.get(name, default)

    return yaml.safe_load(
        re.sub(r"\$\{(\w+):([?-])([^}]*)\}", substitute_variable, COMPOSE_FILE.read_text())
    )["services"]


class TeamServer(Server):
    """PostgreSQL, Redis, a web server and a worker, each on a free loopback port."""

    def __init__(self, data_dir, command=COMMAND, worker_environment=None, **environment):
        self.postgres_directory = Path(require_program("initdb", *POSTGRES_DIRECTORIES)).resolve().parent
        require_program("redis-server")
        names = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "HPO_WEB_SECRET_KEY")
        self.services = load_compose_services({name: secrets.token_hex(32) for name in names})
        self.ports = {"postgres": find_free_port(), "redis": find_free_port()}
        self.processes, self.worker_environment = {}, worker_environment or {}
        self.directory = Path(tempfile.mkdtemp(prefix="hpo-web-team-"))
        self.database_user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._create_database()
        self.start_service("redis")

        def replace_host(match):
            return f"@127.0.0.1:{self.ports[match[1]]}"

        variables = self.services["web"]["environment"]
        native_variables = {
            name: re.sub(r"@(postgres|redis):\d+", replace_host, value) for name, value in variables.items()
        }
        self.port, self.command = None, command
        self.environment = os.environ | native_variables | environment | {"HPO_WEB_DATA_DIR": str(data_dir)}
        self.run(*self.services["migrate"]["command"][1:])
        super().__init__(data_dir, command, **native_variables | environment)

    def _create_database(self):
        variables = self.services["postgres"]["environment"]
        user, password_file = variables["POSTGRES_USER"], self.directory / "password"
        password_file.write_text(variables["POSTGRES_PASSWORD"])
        shutil.chown(self.directory, self.database_user or getpass.getuser())
        initdb_options = [
            *("--no-sync", "-E", "UTF8", "-A", "scram-sha-256"),
            *("-U", user, "--pwfile", password_file, self.directory / "db"),
        ]
        run_options = {
            "user": self.database_user,
            "cwd": self.directory,
            "check": True,
            "capture_output": True,
        }
        subprocess.run([self.postgres_directory / "initdb", *initdb_options], **run_options)
        self.start_service("postgres")
        connection_options = ["-h", "127.0.0.1", "-p", str(self.ports["postgres"]), "-U", user]
        subprocess.run(
            [self.postgres_directory / "createdb", *connection_options, user],
            env={"PGPASSWORD": password_file.read_text()},
            **run_options,
        )

    def _build_native_command(self, arguments):
        replacements = {"0.0.0.0": "127.0.0.1", "8000": str(self.port)}
        return [*self.command, *(replacements.get(argument, argument) for argument in arguments[1:])]

    def start_service(self, name):
        """Start or restart the service `name`. A name such as "worker 2" starts an additional worker."""
        arguments = self.services[name.split()[0]]["command"]
        popen_options = {"stdout": subprocess.DEVNULL, "cwd": self.directory}
        if name == "postgres":
            local_options = ["-D", "db", "-h", "127.0.0.1", "-p", str(self.ports[name]), "-k", ""]
            command = [self.postgres_directory / arguments[0], *arguments[1:], *local_options]
            self.processes[name] = subprocess.Popen(
                command, user=self.database_user, stderr=subprocess.DEVNULL, **popen_options
            )
            ready_command = [
                self.postgres_directory / "pg_isready",
                "-q",
                "-h",
                "127.0.0.1",
                "-p",
                str(self.ports[name]),
            ]
            wait_until(lambda: subprocess.run(ready_command).returncode == 0)
        elif name == "redis":
            self.processes[name] = subprocess.Popen(
                [*arguments, "--bind", "127.0.0.1", "--port", str(self.ports[name])], **popen_options
            )
        else:
            environment = self.environment | (self.worker_environment if name != "web" else {})
            self.processes[name] = subprocess.Popen(
                self._build_native_command(arguments), env=environment, start_new_session=True
            )

    def stop_service(self, name, signal_number=signal.SIGTERM):
        """Stop the service `name`. As in a container, its other processes end with its main process."""
        process = self.processes.pop(name)
        process.send_signal(
            signal.SIGINT if (name, signal_number) == ("postgres", signal.SIGTERM) else signal_number
        )
        process.wait(TIMEOUT_SECONDS)
        if name == "web":
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def is_healthy(self, name):
        check_command = self._build_native_command(self.services[name]["healthcheck"]["test"][1:])
        return subprocess.run(check_command, env=self.environment).returncode == 0

    def start(self):
        self.start_service("web")
        self.start_service("worker")
        self.link = self.run("link", "--url", self.url).stdout.strip()
        wait_until(self.is_responding)
        return self

    __enter__ = start

    def stop(self):
        for name in sorted(self.processes, reverse=True):  # The workers and the web server stop first.
            self.stop_service(name)
        shutil.rmtree(self.directory)

    def get_service_process(self, name):
        return psutil.Process(self.processes[name].pid)

    def list_descendants(self):
        roots = [self.get_service_process(name) for name in self.processes if name not in self.ports]
        return [process for root in roots for process in (root, *root.children(recursive=True))]
