"""A start-up check that the SQLite version and the file system are safe to use."""

import sqlite3
from pathlib import Path

import click
import psutil

MIN_VERSION = (3, 31)  # Django's minimum
NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "afs"),
    *("lustre", "gpfs", "beegfs", "panfs", "wekafs", "ceph", "ceph-fuse", "glusterfs"),
    *("sshfs", "s3fs", "gcsfuse", "rclone"),
}


def get_file_system_type(path: Path) -> str:
    """Return the type of the innermost mount that contains `path`, without the prefix `fuse.`."""
    types = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    resolved = path.resolve()
    ancestors = (resolved, *resolved.parents)
    return next((types[ancestor] for ancestor in ancestors if ancestor in types), "").removeprefix("fuse.")


def check_sqlite_file(path: Path, alternative: str) -> None:
    """Raise click.ClickException, naming `alternative`, if SQLite cannot keep a database at `path`."""
    if sqlite3.sqlite_version_info < MIN_VERSION:
        raise click.ClickException(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and hpo-web needs 3.31 or later. "
            f"Use a Python with a newer SQLite, such as conda-forge's, or {alternative}."
        )
    if (file_system := get_file_system_type(path)) in NETWORK_FILE_SYSTEMS:
        raise click.ClickException(
            f"{path} is on a network file system ({file_system}), where SQLite can corrupt its data. "
            "Name a data directory on a local disk with --data-dir or HPO_WEB_DATA_DIR, and move any "
            f"existing one there. To keep the directory where it is, {alternative}."
        )
