"""A team server that connects to PostgreSQL through a real PgBouncer in transaction mode."""

import subprocess

from tests.support.server import find_free_port, is_listening, require_program, wait_until
from tests.support.team import TeamServer


class PooledTeamServer(TeamServer):
    pool_size = 3  # Fewer connections than clients, so that consecutive transactions may use different ones.

    def _create_database(self):
        program = require_program("pgbouncer", "/usr/sbin")
        super()._create_database()
        variables = self.services["postgres"]["environment"]
        user, password = variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD"]
        self.ports["pgbouncer"] = port = find_free_port()
        (self.directory / "users.txt").write_text(f'"{user}" "{password}"\n')
        lines = [
            *("[databases]", f"* = host=127.0.0.1 port={self.ports['postgres']}", "[pgbouncer]"),
            *("listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="),
            *("auth_type = scram-sha-256", "auth_file = users.txt", "pool_mode = transaction"),
            *(f"default_pool_size = {self.pool_size}", "max_client_conn = 5000", "server_round_robin = 1"),
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join(lines))
        command = [program, "--quiet", "pgbouncer.ini"]
        self.processes["pgbouncer"] = subprocess.Popen(command, cwd=self.directory, user=self.database_user)
        wait_until(lambda: is_listening(port))
        self.database_url = f"postgres://{user}:{password}@127.0.0.1:{port}/{user}"
        self.services["web"]["environment"]["DATABASE_URL"] = self.database_url
