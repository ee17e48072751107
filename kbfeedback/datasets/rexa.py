"""Reader of the Rexa author data (Culotta et al., 2007), as a tar archive or a directory.

The layout is `.../rexa/<canopy>/<entity>/<mention>.txt`, and each file has lines of `field: value`.
The values were extracted automatically, so the parser tolerates missing and malformed ones.
"""

import html
import logging
import re
import tarfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.errors import InputError
from kbfeedback.readers.bylines import exclude_author
from kbfeedback.records.mention import Mention
from kbfeedback.text.plurals import format_count

log = logging.getLogger(__name__)

EXPECTED_SIZES_BY_CANOPY = {
    "allen_d": (44, [5, 5, 3, 3, 3] + [2] * 14),
    "blum_a": (6, [193, 4]),
    "jones_s": (75, [249, 30, 22, 22, 18, 17, 9, 8, 8, 5, 4, 4, 4, 3] + [2] * 7),
    "lee_l": (74, [37, 23, 15, 12, 12, 9, 7, 7, 5, 5, 4, 4] + [3] * 5 + [2] * 4),
    "mcguire_j": (8, [12]),
    "moore_a": (28, [156, 17, 9, 9, 6, 3] + [2] * 5),
    "robinson_h": (14, [10, 4, 3, 2, 2, 2]),
    "young_s": (34, [131, 22, 12, 10, 6, 4, 4, 3] + [2] * 4),
}
"""For each of the paper's canopies: the entity count, and the entity sizes above 1."""

MAX_MENTION_BYTES = 1 << 20
"""The rest of a longer file, which would be the paper's body, is not read."""

MentionFiles = Iterable[tuple[PurePosixPath, bytes]]

_FIELD_PATTERN = re.compile(r"^[ \t]*([\w-]+)[ \t]*:(.*)", re.MULTILINE)
_NAME_PART_PATTERN = re.compile(r"<\s*([fml])\s*>([^<]*)", re.IGNORECASE)
_TAG_PATTERN = re.compile(r"</?\w+>")


def get_entity_sizes(canopy: str) -> list[int]:
    """Return the mention count of each entity of the Rexa canopy `canopy`, largest first."""
    entity_count, sizes_above_one = EXPECTED_SIZES_BY_CANOPY[canopy]
    return sizes_above_one + [1] * (entity_count - len(sizes_above_one))


def read_rexa(path: Path) -> list[Mention]:
    """Read the mentions in the directory or tar archive `path`, and log their counts by canopy."""
    files = _iter_directory_files(path) if path.is_dir() else _iter_archive_files(path)
    mentions = parse_mention_files(files)
    if not mentions:
        raise InputError(f"{path}: found no files like rexa/<canopy>/<entity>/<mention>.txt")
    for line in compare_counts(mentions):
        log.info("%s", line)
    return mentions


def _iter_directory_files(directory: Path) -> MentionFiles:
    """Yield the path, starting with the name of `directory`, and the content of each file."""
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                name = PurePosixPath(directory.resolve().name, *path.relative_to(directory).parts)
                yield name, file.read(MAX_MENTION_BYTES)


def _iter_archive_files(archive_path: Path) -> MentionFiles:
    try:
        with tarfile.open(archive_path) as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield PurePosixPath(member.name), file.read(MAX_MENTION_BYTES)
    except tarfile.TarError, EOFError, zlib.error:
        raise InputError(f"{archive_path}: not a readable tar archive") from None


def parse_mention_files(files: MentionFiles) -> list[Mention]:
    """Parse the mention files among `files`, and log how many others were skipped.

    A mention's id is `<canopy>/<entity>/<mention>`. Its `true_canopy` is the most common name
    canopy in its canopy directory.
    """
    mentions_by_directory: dict[str, list[Mention]] = defaultdict(list)
    skipped_paths_by_reason = defaultdict(list)
    for path, content in sorted(files):
        if not _is_mention_path(path):
            skipped_paths_by_reason["not a mention file"].append(path)
            continue
        canopy_directory, entity_directory = path.parts[-3:-1]
        mention_id = f"{canopy_directory}/{entity_directory}/{path.stem}"
        if mention := _parse_mention(mention_id, content.decode(errors="replace")):
            mentions_by_directory[canopy_directory].append(mention)
        else:
            skipped_paths_by_reason["no author in focus"].append(path)
    for reason, paths in skipped_paths_by_reason.items():
        log.warning(
            "Skipped %s (%s), such as %s.", format_count(len(paths), "file"), reason, paths[0]
        )

    mentions_by_id = {}
    for mentions in mentions_by_directory.values():
        ((canopy, _),) = Counter(map(get_name_canopy, mentions)).most_common(1)
        for mention in mentions:
            mentions_by_id[mention.id] = mention.replace_fields(true_canopy=canopy)
    return list(mentions_by_id.values())


def _is_mention_path(path: PurePosixPath) -> bool:
    """Return whether `path` ends in `rexa/<canopy>/<entity>/<mention>.txt` and is not hidden."""
    is_hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in path.parts[1:])
    is_in_layout = len(path.parts) >= 4 and path.parts[-4].lower() == "rexa"
    return is_in_layout and not is_hidden and path.suffix.lower() == ".txt"


def _parse_mention(mention_id: str, text: str) -> Mention | None:
    """Parse the `text` of a mention file, or return None if it has no `author-in-focus`.

    The first non-blank value of a repeated field is used.
    """
    fields: dict[str, str] = {}
    for field, value in _FIELD_PATTERN.findall(text.removeprefix("\ufeff").replace("\r", "\n")):
        if value.strip():
            fields.setdefault(field.lower(), " ".join(value.split()))

    def get_first_field(*names: str) -> str:
        return next((fields[name] for name in names if name in fields), "")

    focus_names = _parse_names(get_first_field("author-in-focus"))
    if not focus_names:
        return None
    authors = _parse_names(get_first_field("authorlist"))
    if not authors:
        authors = _parse_names(get_first_field("alt-authorlist"))
    year_match = re.search(r"(?<!\d)(19|20)\d\d(?!\d)", get_first_field("year"))
    return Mention.from_fields(
        id=mention_id,
        name=focus_names[0],
        coauthors=exclude_author(focus_names[0], authors),
        title=html.unescape(get_first_field("title", "alttitle")),
        venue=html.unescape(get_first_field("venue", "journal")),
        year=int(year_match[0]) if year_match else None,
        true_entity_id=mention_id.rpartition("/")[0],
    )


def _parse_names(author_list: str) -> list[str]:
    """Parse `<n><f>D</f><m>M</m><l>Allen</l></n>%%...` into `["Allen, D M", ...]`.

    An entry without name-part tags is used as plain text, and a blank one is dropped.
    """
    names = []
    for entry in author_list.split("%%"):
        words_by_tag: dict[str, list[str]] = defaultdict(list)
        for tag, value in _NAME_PART_PATTERN.findall(entry):
            words_by_tag[tag.lower()] += html.unescape(value).replace(",", " ").split()
        family_name = " ".join(words_by_tag["l"])
        given_names = " ".join(words_by_tag["f"] + words_by_tag["m"])
        name = ", ".join(filter(None, (family_name, given_names)))
        if not name:
            name = " ".join(_TAG_PATTERN.sub(" ", entry).split())
        if name:
            names.append(name)
    return names


def compare_counts(mentions: list[Mention]) -> Iterator[str]:
    """Yield a line for each of the paper's canopies, comparing its counts with the known ones."""
    for canopy in EXPECTED_SIZES_BY_CANOPY:
        labels = [mention.true_entity_id for mention in mentions if mention.true_canopy == canopy]
        mention_count, entity_count = len(labels), len(set(labels))
        sizes = get_entity_sizes(canopy)
        if (mention_count, entity_count) == (sum(sizes), len(sizes)):
            comparison = "as known"
        else:
            comparison = f"known: {sum(sizes)} and {len(sizes)}"
        yield (
            f"{canopy}: {format_count(mention_count, 'mention')}, "
            f"{format_count(entity_count, 'entity', 'entities')} ({comparison})"
        )
