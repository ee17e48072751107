"""A real, temporary PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_postgres_bin_directory():
    """Return the directory of `initdb`, or None. Debian installs it outside the PATH."""
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb_path = min(debian_paths, default=shutil.which("initdb"))
    return Path(initdb_path).parent if initdb_path else None


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_postgres_server():
    """Yield the server's URL, without a database name."""
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    port = find_free_port()
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(name, *arguments):
            command = [find_postgres_bin_directory() / name, "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb",
            "--auth=trust",
            "--username=tester",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        server_options = f"-h 127.0.0.1 -p {port} -k {directory}"
        run_program("pg_ctl", "-o", server_options, "-l", f"{directory}/log", "--wait", "start")
        try:
            yield f"postgresql://tester@127.0.0.1:{port}"
        finally:
            run_program("pg_ctl", "--mode=immediate", "stop")
