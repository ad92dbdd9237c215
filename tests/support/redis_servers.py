"""Real Redis servers on loopback, with TLS or behind Sentinel."""

import subprocess
from contextlib import AbstractContextManager

from tests.support.server import find_free_port, is_listening, require_program, wait_until


class CertificateAuthority:
    """A private CA whose files are in `directory`."""

    def __init__(self, directory):
        self.directory = directory
        self.certificate, self.key = self._create_certificate("ca", "-addext", "keyUsage=keyCertSign")

    def issue_certificate(self, name, subject_alt_name):
        """Return the paths of a server's certificate and key."""
        return self._create_certificate(
            name,
            *("-CA", self.certificate, "-CAkey", self.key),
            *("-addext", f"subjectAltName={subject_alt_name}", "-addext", "basicConstraints=CA:FALSE"),
        )

    def _create_certificate(self, name, *options):
        certificate, key = self.directory / f"{name}.pem", self.directory / f"{name}.key"
        command = [require_program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}", "-days", "2"]
        new_key = ["-newkey", "rsa:2048", "-keyout", key]
        subprocess.run([*command, *new_key, "-out", certificate, *options], check=True, capture_output=True)
        return certificate, key


class RedisServers(AbstractContextManager):
    """A context manager that starts servers and sentinels, and kills them on exit."""

    def __init__(self, directory):
        self.directory, self.processes = directory, {}

    def start(self, *directives, tls=None, sentinel=False):
        """Start a server with these configuration lines and return its port. `tls` is (certificate, key)."""
        port = find_free_port()
        lines = ["bind 127.0.0.1", f"dir {self.directory}", f"port {0 if tls else port}", *directives]
        if tls:
            lines += [f"tls-port {port}", f"tls-cert-file {tls[0]}", f"tls-key-file {tls[1]}"]
            lines += ["tls-auth-clients no"]
        if not sentinel:
            lines += ['save ""', f"dbfilename {port}.rdb", "repl-diskless-sync-delay 0"]
        configuration = self.directory / f"{port}.conf"
        configuration.write_text("\n".join(lines) + "\n")
        command = [require_program("redis-server"), configuration, *["--sentinel"] * sentinel]
        self.processes[port] = process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, f"redis-server rejected {lines}"
        return port

    def kill(self, port):
        process = self.processes.pop(port)
        process.kill()
        process.wait()

    def __exit__(self, *exception_info):
        for port in list(self.processes):
            self.kill(port)
