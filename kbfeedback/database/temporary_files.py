"""Building an SQLite file in a temporary directory, and moving it to its path atomically."""

import errno
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kbfeedback.database.signals import defer_signals
from kbfeedback.errors import DatabaseError, InputError, PermissionDeniedError

if sys.platform != "win32":
    import fcntl

SIDE_FILE_SUFFIXES = ("-wal", "-shm", "-journal")
"""SQLite appends these to the path of a database to name its auxiliary files."""

CommitCallback = Callable[[], object] | None
"""Called once a change is durable, before any signal handler can raise."""


def get_wal_size(path: Path) -> int:
    """Return the size in bytes of the write-ahead log of the SQLite file `path`, or 0 if none."""
    try:
        return Path(f"{path}-wal").stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def create_draft(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file on the file system of `path`.

    The draft's directory holds a lock file, and is removed after the block. Drafts of `path` that
    killed processes left behind are removed first.
    """
    path = path.resolve()
    parent = next(ancestor for ancestor in path.parents if ancestor.exists())
    prefix = f".{path.name}.draft-"
    with ExitStack() as stack:
        with _lock_path(parent), defer_signals():
            _remove_stale_drafts(parent, prefix)
            try:
                directory = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
            except OSError as error:
                raise _translate_os_error(path, error) from None
            stack.callback(_remove_directory, directory)
            (directory / "lock").touch()
            stack.enter_context(_lock_path(directory / "lock"))
        draft = directory / "draft"
        draft.touch()
        yield draft


def _remove_stale_drafts(parent: Path, prefix: str) -> None:
    """Remove the directories in `parent` that start with `prefix` and that no process has locked."""
    for directory in parent.glob(f"{glob.escape(prefix)}*"):
        with suppress(OSError), _lock_path(directory / "lock", blocking=False) as is_acquired:
            if is_acquired:
                shutil.rmtree(directory)


def _translate_os_error(path: Path, error: OSError) -> InputError | DatabaseError:
    """Return the exception that callers see when `error` prevents creating a draft of `path`."""
    message = f"{path}: {error.strerror}"
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return PermissionDeniedError(message)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
        return DatabaseError(message)
    return InputError(message)


def publish_draft(
    draft: Path, path: Path, on_commit: CommitCallback = None, *, overwrite: bool = False
) -> None:
    """Move the closed database `draft` to `path`, and delete the side files of any earlier one.

    SQLite would apply those to the new file. Raise FileExistsError if `path` exists, unless
    `overwrite` is set.
    """
    if get_wal_size(draft):
        raise DatabaseError(
            f"{path}: the checkpoint failed (is the disk full?); nothing was changed"
        )
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _lock_path(path.parent), defer_signals():
        if path.exists() and not overwrite:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        for suffix in SIDE_FILE_SUFFIXES:
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        if overwrite:
            draft.replace(path)
        else:
            _move_exclusively(draft, path)
        _sync_directory(path.parent)
        if on_commit:
            on_commit()


def _move_exclusively(source: Path, target: Path) -> None:
    """Hard-link or rename `source` to `target`, or raise FileExistsError if `target` exists.

    A hard link, where supported, also excludes programs that do not take the directory lock.
    """
    try:
        target.hardlink_to(source)
    except OSError, NotImplementedError:
        if target.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        source.rename(target)


def _remove_directory(directory: Path) -> None:
    with defer_signals():
        shutil.rmtree(directory, ignore_errors=True)


def _sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a rename in it is durable."""
    with suppress(OSError):  # not every platform and file system supports it
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _lock_path(path: Path, *, blocking: bool = True) -> Iterator[bool]:
    """Hold an exclusive advisory lock on `path` in the block, and yield whether it was acquired.

    `path` is a file or a directory. Windows has no such locks, but there a rename never overwrites
    and an open file cannot be deleted.
    """
    with ExitStack() as stack:
        is_acquired = False
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
                is_acquired = True
        yield is_acquired
