"""Parsing and matching of names and author lists."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kbfeedback
from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.text.names import parse_name


def resolves_to_one_entity(name_a, name_b):
    """Return whether the names are merged when coauthors, affiliation and venue all match."""
    paper = {
        "coauthors": "Ysolde Prack; Benno Quist",
        "affiliation": "Northmere",
        "venue": "Mycology",
    }
    rows = [
        {"name": name_a, "title": "Soil fungi of meadows", **paper},
        {"name": name_b, "title": "Fungi in forest soil", **paper},
    ]
    resolved = kbfeedback.resolve(rows)
    assert list(resolved.name) == [name_a, name_b]
    return resolved.entity.nunique() == 1


@pytest.mark.parametrize(
    "names",
    [
        "Joris Van Der Quellen; van der Quellen, Joris; J. van der Quellen; van der Quellen J",
        "Fenwarth, DK; Fenwarth DK; D.K. Fenwarth; Dalia K. Fenwarth; FENWARTH DK; Dr. Dalia Fenwarth, PhD",
        "ZHAUN, YU; Yu Zhaun; ZHAUN Yu; Y. Zhaun",
        "Irune Zabarte-Olmedín; I. Zabarte Olmedin; Zabarte Olmedín, Irune",
        "Yu-Chen Quon; Yuchen Quon; Yu Chen Quon; Y.-C. Quon; Quon YC",
        "Tavin Orrel Jr.; Orrel, Jr., Tavin; Orrel, Tavin, Junior; Orrel T Jr; Tavin Orrel",
        "Frieda Mühlbeck; Frieda Muehlbeck; F. Muhlbeck; Frieda Mu\u0308hlbeck",
        "Sören Køvlund; Soeren Koevlund; Soren Kovlund",
        "Dan O'Prack; Daniel O’Prack; D OPrack",
        "Aleksei Dovask; Alexey Dovask; Алексей Доваск",
        "Sutarwo; SUTARWO",
        "慕岚秋; 慕 岚秋",
        "Wei LI; Li, Wei; LI Wei",
        "Mu, Lanqiu (慕岚秋); Mu, Lanqiu; Lanqiu Mu 慕岚秋",
        "Yu. P. Vetrankin; Yuri P. Vetrankin",
        "Zs. Halmodi; Zsolt Halmodi",
        "Al-Tarzouni; Altarzouni",
        "Karim Al-Tarzouni; Karim Altarzouni",
        "Zabarte Olmedín, Irune; Zabarte, Irune",
        "Orrel Tavin; Tavin Orrel",
        "Wei MA; Wei Ma",
        "M, Vignesh; Vignesh M.",
        "Suwarnadi; Suwarnadi S.",
        "Tavin Vetrankin; Tavin Vetranskin",
        "Tavin Orrel et al.; Tavin Orrel, for the PEATNET Study Group; Tavin Orrel",
    ],
)
def test_compatible_names_are_merged(names):
    for name_a, name_b in combinations(names.split("; "), 2):
        assert resolves_to_one_entity(name_a, name_b), (name_a, name_b)


@pytest.mark.parametrize(
    "names",
    [
        "慕岚秋; 闻溪竹",
        "王伟; 王薇",
        "Tavin Orrel Jr; Tavin Orrel Sr",
        "Tavin Orrel II; Tavin Orrel III",
        "Tavin Orrel; Tomas Orrel",
        "Yang Quon; Yun Quon",
        "???; !!!",
        "Wang, Wei (王伟); Wang, Wei (王薇)",
        "Junjie Zhaun; Jiayin Zhaun",
        "Xiaoming Zhaun; Xiaomeng Zhaun",
        "Thi Hai Yen Dang; Thi Kim Oanh Dang",
        "Thi Hai Yen Dang; Thi Hai Oanh Dang",
        "Abdul Karim Tarzouni; Abdul Latif Tarzouni",
        "Lan Qiu Mu; Lan Feng Mu",
        "Lan Qiu Mu; Lan Qing Mu",
        "Larrance PE; Larrance PS",
        "Daniel Orrel; Daniela Orrel",
        "Tavin Orrel; Stephen T. Orrel",
        "Peatland Fungi Collaborators; Peatland Nitrogen Collaborators",
    ],
)
def test_incompatible_names_are_not_merged(names):
    assert not resolves_to_one_entity(*names.split("; "))


def test_parse_name_splits_name_into_parts():
    assert [parse_name(name).family for name in ("Van Tholmer", "Ma, Orsolin")] == ["tholmer", "ma"]

    def get_name_parts(text):
        name = parse_name(text)
        return name.family, name.initial, name.first, name.middle_initials, name.suffix

    assert (
        get_name_parts("Fenwarth DK")
        == get_name_parts("Fenwarth, DK")
        == ("fenwarth", "d", "", "k", "")
    )
    assert get_name_parts("ZHAUN, YU") == ("zhaun", "y", "yu", "", "")
    assert get_name_parts("Orrel JR") == ("orrel", "j", "", "r", "")


@pytest.mark.parametrize(
    ("author_list", "expected"),
    [
        ("A. Crisk, B. Quist, and Y. Prack", "A. Crisk|B. Quist|Y. Prack"),
        ("Crisk, A., Quist, B., & Prack, Y.", "Crisk, A.|Quist, B.|Prack, Y."),
        ("Crisk, Ada and van der Quellen, Joris Anton", "Crisk, Ada|van der Quellen, Joris Anton"),
        ("Crisk A, Quist BK, et al.", "Crisk A|Quist BK"),
        ("Tavin Orrel, Jr., Ada Crisk", "Tavin Orrel, Jr.|Ada Crisk"),
        ("Ada Crisk\nBenno Quist", "Ada Crisk|Benno Quist"),
        ("['Ada Crisk', \"Dan O'Prack\"]", "Ada Crisk|Dan O'Prack"),
        ("De Luca, Anna Maria", "De Luca, Anna Maria"),
        ("Crisk A, Quist B; Moss Group", "Crisk A|Quist B|Moss Group"),
        ("Moss and Fern Consortium", "Moss and Fern Consortium"),
    ],
)
def test_author_list_is_split_into_names(author_list, expected):
    assert cells.parse_author_names(author_list) == expected.split("|")


NAME_FRAGMENTS = [
    "Jr",
    "van",
    "D",
    "DK",
    "Dr",
    "and",
    "Ada",
    "é",
    "慕",
    ",",
    " ",
    " ",
    ".",
    "-",
    "(",
    ")",
    ";",
    "III",
    "1",
    "'",
    "others",
]


@given(
    st.one_of(
        st.text(),
        st.lists(st.sampled_from(NAME_FRAGMENTS)).map("".join),
        st.lists(st.sampled_from(NAME_FRAGMENTS)).map(" ".join),
    )
)
def test_fuzzed_text_has_canopy_and_raises_only_input_errors(text):
    assert parse_name(text).canopy or not text.strip()
    for parse in (cells.parse_author_names, cells.parse_year):
        try:
            parse(text)
        except InputError as error:
            assert "cannot tell" in str(error)
