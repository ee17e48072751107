"""OTT-QA (Chen et al., 2021): links in the cells of Wikipedia's tables, and the linked leads.

Its thousands of files are extracted from one archive of the pinned commit, and stored in one zip.
"""

import hashlib
import json
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from compression import lzma, zlib, zstd
from pathlib import Path
from typing import Any

from kbfeedback.datasets.sources import compute_blob_id, download_url
from kbfeedback.errors import InputError

ARCHIVE_URL = (
    "https://github.com/wenhuchen/OTT-QA/archive/b289bcca691db21a5259c3420e6b9819a9be9ba3.tar.gz"
)
TABLES_DIRECTORY = "traindev_tables_tok"
LEADS_DIRECTORY = "traindev_request_tok"
TABLES_DIGEST = "69576c357f1833ec8c6a78f3b7518546d74ba65d1eaf8b2cfd311a83bd587a0c"
"""SHA-256 of the tables' git blob ids, sorted and joined. Any subset of the leads is accepted."""
LOCAL_ZIP_PATH = Path("data", "ottqa", "ottqa.zip")


def fetch_ottqa(origin: str | None = None) -> Path:
    """Store a verified copy of OTT-QA at `LOCAL_ZIP_PATH`, and return its directory.

    `origin` is the path or URL of a tar archive with the tables and leads, or a directory of such
    archives. Without it, an existing copy is kept, or else `ARCHIVE_URL` is downloaded.
    """
    if LOCAL_ZIP_PATH.exists() and not origin:
        return LOCAL_ZIP_PATH.parent
    origin = origin or ARCHIVE_URL
    LOCAL_ZIP_PATH.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=LOCAL_ZIP_PATH.parent) as staging_directory:
        if "://" in origin:
            download_path = Path(staging_directory, "archive")
            download_path.write_bytes(download_url(origin))
            archive_paths = [download_path]
        else:
            archive_paths = sorted(Path(origin).glob("*.tar*")) or [Path(origin)]
        zip_path = Path(staging_directory, "copy")
        if _repack_as_zip(archive_paths, zip_path) != TABLES_DIGEST:
            raise InputError(f"{origin}: does not contain the pinned files of {TABLES_DIRECTORY}")
        zip_path.replace(LOCAL_ZIP_PATH)
    return LOCAL_ZIP_PATH.parent


def _repack_as_zip(archive_paths: Sequence[Path], zip_path: Path) -> str:
    """Copy the tables and leads into `zip_path`, and return the digest of the tables."""
    table_blob_ids = []
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip_file:
        for archive_path in archive_paths:
            for directory, filename, content in _iter_data_files(archive_path):
                zip_file.writestr(f"{directory}/{filename}", content)
                if directory == TABLES_DIRECTORY:
                    table_blob_ids.append(compute_blob_id(content))
    return hashlib.sha256("".join(sorted(table_blob_ids)).encode()).hexdigest()


def _iter_data_files(archive_path: Path) -> Iterator[tuple[str, str, bytes]]:
    """Yield the parent directory's name, the file name and the content of each table and lead."""
    try:
        with tarfile.open(archive_path) as archive:
            for member in archive:
                parent, _, filename = member.name.rpartition("/")
                directory = parent.rpartition("/")[-1]
                if directory not in (TABLES_DIRECTORY, LEADS_DIRECTORY) or not member.isfile():
                    continue
                if file := archive.extractfile(member):
                    yield directory, filename, file.read()
    except tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError:
        raise InputError(f"{archive_path}: not a readable tar archive") from None


def iter_json_documents(directory: str) -> Iterator[Any]:
    """Yield each parsed file of `directory`, which is `TABLES_DIRECTORY` or `LEADS_DIRECTORY`."""
    if not LOCAL_ZIP_PATH.exists():
        raise InputError("ottqa has not been fetched; run: kbfeedback fetch ottqa")
    with zipfile.ZipFile(LOCAL_ZIP_PATH) as zip_file:
        for name in sorted(zip_file.namelist()):
            if name.startswith(directory):
                yield json.loads(zip_file.read(name))
