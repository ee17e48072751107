"""The pinned source of each data set, and the download of verified copies."""

import hashlib
import json
import shutil
import tarfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tqdm import tqdm
lazy import requests
lazy from urllib3.util import Retry

from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.utilities.files import write_atomically

BASE_URL = "https://raw.githubusercontent.com"
MAX_RETRIES = 7
BACKOFF_FACTOR_SECONDS = 1.0
"""The delay before a retry doubles each time, starting from twice this value."""

_FileReader = Callable[[str], tuple[str, bytes]]
"""Takes a file name of a data set, and returns the path or URL that it read, and the content."""


class DatasetSource(NamedTuple):
    """The files under `path` in a GitHub `repository` at one `commit`."""

    directory: str
    """The directory of the local copy, relative to the working directory."""
    repository: str
    commit: str
    path: str
    files: dict[str, str]
    """The git blob id of each file, by name relative to `path`."""


@cache
def load_dataset_sources() -> dict[str, DatasetSource]:
    """Return the contents of `sources.json`, by data set name."""
    entries = json.loads(Path(__file__).with_name("sources.json").read_bytes())
    return {
        name: DatasetSource(
            directory=entry["directory"],
            repository=entry["repository"],
            commit=entry["commit"],
            path=entry["path"],
            files=entry["files"],
        )
        for name, entry in entries.items()
    }


def compute_blob_id(content: bytes) -> str:
    """Return the id that git assigns to a file with `content`."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_fetched(name: str) -> bool:
    """Return whether every file of the data set `name` exists. The contents are not verified."""
    source = load_dataset_sources()[name]
    return all(Path(source.directory, filename).is_file() for filename in source.files)


def require_dataset_directory(name: str) -> Path:
    """Return the directory of the data set `name`, or raise InputError if it is not fetched."""
    if not is_fetched(name):
        raise InputError(f"{name} has not been fetched; run: kbfeedback fetch {name}")
    return Path(load_dataset_sources()[name].directory)


def fetch_dataset(name: str, origin: str | None = None) -> Path:
    """Store a verified copy of the data set `name` in its directory, and return that directory.

    `origin` is a local file, directory or tar archive, or the URL of a mirror. Without it, only
    the files that are missing or corrupt are downloaded, from the pinned commit.
    """
    if name not in load_dataset_sources():
        raise make_unknown_value_error("data set", name, [*load_dataset_sources(), "ottqa"])
    source = load_dataset_sources()[name]
    directory = Path(source.directory)
    pending_files = {
        filename: blob_id
        for filename, blob_id in source.files.items()
        if origin or not _has_blob_id(directory / filename, blob_id)
    }
    origin = origin or f"{BASE_URL}/{source.repository}/{source.commit}/{source.path}"
    if "://" in origin:
        read_file: _FileReader = partial(_download_file, origin)
    else:
        read_file = _create_local_reader(Path(origin), pending_files)

    # Verified files are staged until all have arrived, so that an interrupted fetch can resume.
    staging_directory = directory.with_name(f".{directory.name}.fetching")
    progress = tqdm(pending_files.items(), desc=name, unit="file", delay=1, leave=False)
    for filename, expected_id in progress:
        if _has_blob_id(staging_directory / filename, expected_id):
            continue
        location, content = read_file(filename)
        actual_id = compute_blob_id(content)
        if actual_id != expected_id:
            raise InputError(
                f"{location}: not the pinned file (git blob id {actual_id}, expected {expected_id})"
            )
        write_atomically(staging_directory / filename, content)
    for filename in pending_files:
        (directory / filename).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / filename).replace(directory / filename)
    shutil.rmtree(staging_directory, ignore_errors=True)
    return directory


def _has_blob_id(path: Path, blob_id: str) -> bool:
    return path.is_file() and compute_blob_id(path.read_bytes()) == blob_id


def _create_local_reader(origin: Path, blob_id_by_filename: dict[str, str]) -> _FileReader:
    """Return a reader of the files in `origin`, which is a file, a directory or a tar archive.

    A file that is not there under its expected name is looked up by its blob id.
    """

    @cache
    def index_contents_by_blob_id() -> dict[str, bytes]:
        expected_ids = set(blob_id_by_filename.values())
        content_by_blob_id = {}
        for content in _iter_file_contents(origin):
            blob_id = compute_blob_id(content)
            if blob_id in expected_ids:
                content_by_blob_id[blob_id] = content
        return content_by_blob_id

    def read_file(filename: str) -> tuple[str, bytes]:
        path = origin / filename if origin.is_dir() else origin
        content = None
        if not (path.is_file() and path.name == Path(filename).name):
            content = index_contents_by_blob_id().get(blob_id_by_filename[filename])
        return str(path), content or path.read_bytes()

    return read_file


def _iter_file_contents(origin: Path) -> Iterator[bytes]:
    """Yield the content of the file `origin`, or of each file in it, expanding tar archives."""
    paths = sorted(origin.iterdir()) if origin.is_dir() else [origin]
    for path in filter(Path.is_file, paths):
        if ".tar" not in path.suffixes:
            yield path.read_bytes()
            continue
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    if file := archive.extractfile(member):
                        yield file.read()
        except (tarfile.TarError, EOFError) as error:
            raise InputError(f"{path}: not a readable archive ({error})") from None


def _download_file(origin: str, filename: str) -> tuple[str, bytes]:
    """Return the URL and content of `filename`. `origin` is its URL, or that of its directory."""
    suffix = f"/{quote(filename)}"
    url = origin if origin.endswith(suffix) else origin.rstrip("/") + suffix
    return url, download_url(url)


def download_url(url: str) -> bytes:
    """Return the content at `url`, or raise InputError.

    A transient HTTP error is retried after the server's `Retry-After`, or with exponential backoff.
    """
    retry = Retry(
        MAX_RETRIES,
        connect=2,
        backoff_factor=BACKOFF_FACTOR_SECONDS,
        status_forcelist=(429, 500, 502, 503, 504),
    )
    try:
        with requests.Session() as session:
            session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
            response = session.get(url, timeout=60)
            response.raise_for_status()
            return response.content
    except OSError as error:
        raise InputError(
            f"cannot download {url} ({type(error).__name__}); run this again to resume, "
            "or pass a local copy with --from"
        ) from None
