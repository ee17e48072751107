"""End-to-end tests of the web interface in headless Chromium."""

import os
import shutil
import time
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from kbfeedback import KnowledgeBase
from tests.conftest import require_dependency
from tests.factories import (
    DAS_CSV,
    ORCID_A,
    ORCID_B,
    WEI_WANG_ROWS,
    get_entity_id,
    make_paper_rows,
    start_server_process,
)

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
]
TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.02


class Browser(webdriver.Chrome):
    """A Chromium driver with helpers that take CSS selectors."""

    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = require_dependency(shutil.which("chromium"), "chromium")
        for flag in CHROMIUM_FLAGS:
            options.add_argument(flag)
        if os.geteuid() == 0:  # Chromium's sandbox does not start as root
            options.add_argument("--no-sandbox")
        driver_path = require_dependency(shutil.which("chromedriver"), "chromedriver")
        super().__init__(options, webdriver.ChromeService(driver_path))

    @property
    def text(self):
        """The visible text of the `main` element."""
        return self.query_one("main").text

    def query_one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def query_all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def wait_until(self, condition, ignored_exceptions=None):
        """Poll `condition` until it is true, or raise after `TIMEOUT_SECONDS`."""
        wait = WebDriverWait(self, TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS, ignored_exceptions)
        wait.until(lambda _: condition())

    @contextmanager
    def expect_navigation(self):
        """Wait, after the block, until a new page has replaced the current one and has loaded."""
        self.execute_script("window.isPreviousPage = true")
        yield
        is_loaded_script = "return !window.isPreviousPage && document.readyState == 'complete'"
        self.wait_until(lambda: self.execute_script(is_loaded_script), [WebDriverException])

    def click_and_wait(self, selector):
        """Click the element at `selector`, and wait for the next page."""
        with self.expect_navigation():
            self.query_one(selector).click()

    def type_and_wait(self, selector, keys):
        """Send `keys` to the element at `selector`, and wait for the next page."""
        with self.expect_navigation():
            self.query_one(selector).send_keys(keys)

    def select_mentions(self, *mention_ids):
        """Click the checkboxes of `mention_ids` without scrolling to them."""
        for mention_id in mention_ids:
            checkbox = self.query_one(f"[name=paper][value='{mention_id}']")
            self.execute_script("arguments[0].click()", checkbox)

    def add_attribute(self, kind, value):
        """Submit the attribute form of an entity page, and wait for the next page."""
        self.query_one("[name=kind]:not([type=hidden])").send_keys(kind)
        self.type_and_wait(".add [name=value]", f"{value}\n")


class Server(NamedTuple):
    """A knowledge base, and the URL of the server process that serves it."""

    kb: KnowledgeBase
    url: str


@pytest.fixture(scope="module")
def browser():
    with Browser() as driver:
        driver.set_window_size(1280, 900)
        yield driver


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Yield one `Server` for the module, since startup is slow. Each test adds distinct people."""
    with KnowledgeBase(tmp_path_factory.mktemp("web") / "all.kb", who="curator") as kb:
        kb.add(DAS_CSV)
        with start_server_process(kb.location) as (_, url):
            yield Server(kb, url)


def get_entity_url(server, mention_id):
    return f"{server.url}/entity/{get_entity_id(server.kb, mention_id)}"


def test_figure_1_scenario_and_undo(browser, server):
    kb, site = server
    browser.get(site)
    browser.type_and_wait("[name=q]", "das rajarshi\n")
    browser.click_and_wait("a.name")
    browser.add_attribute("homepage", "https://example.org/das")
    browser.select_mentions("p4")
    browser.click_and_wait("[value=disown]")
    assert "1 more paper would move" in browser.text and "neural controllers" in browser.text
    browser.click_and_wait("button.main")
    assert "2 papers moved" in browser.query_one(".change").text and "3 papers" in browser.text
    assert browser.query_one(".attributes a").get_attribute("href") == "https://example.org/das"
    profile_url = browser.current_url
    browser.click_and_wait("a[href$=tree]")
    assert len(browser.query_all(".tree .feedback")) == 2
    browser.get(profile_url)
    browser.click_and_wait("aside a.name")
    other_url = browser.current_url
    assert "Otto Venn" in browser.text and "example.org" not in browser.text

    browser.get(profile_url)
    browser.type_and_wait("body", "u")
    assert "undone" in browser.query_one(".change").text and "5 papers" in browser.text
    browser.get(other_url)
    browser.select_mentions("p4")
    browser.click_and_wait("[value=disown]")
    browser.query_one("[name=along]").click()
    browser.click_and_wait("button.main")
    assert get_entity_id(kb, "p5") == get_entity_id(kb, "p1") != get_entity_id(kb, "p4")


def test_merge_claim_and_reassign_across_surnames(browser, server):
    kb, _ = server
    kb.add(
        make_paper_rows("Mirel Dovask", "Ada Crisk", "d1 d2"),
        make_paper_rows("Mirel Antrobe", "", "a1 a2", "Tide tables"),
        make_paper_rows("M. Quellen", "", "q1 q2", "Glass blowing"),
    )
    browser.get(get_entity_url(server, "d1"))
    browser.type_and_wait("aside [name=q]", "antro\n")
    browser.click_and_wait("[value=merge]")
    browser.type_and_wait("aside [name=q]", "blowing partq2\n")
    browser.click_and_wait("[value=claim]")
    assert len({get_entity_id(kb, mention_id) for mention_id in ("d1", "a1", "a2", "q2")}) == 1
    assert "5 papers" in browser.text
    browser.select_mentions("a1", "a2")
    browser.click_and_wait("[value=give]")
    browser.query_one("main [name=q]").clear()
    browser.type_and_wait("main [name=q]", "quellen\n")
    browser.click_and_wait("[value=give]")
    assert (
        get_entity_id(kb, "a1")
        == get_entity_id(kb, "a2")
        == get_entity_id(kb, "q1")
        != get_entity_id(kb, "d1")
    )


def test_splitting_a_suggested_group_moves_the_selected_attributes(browser, server):
    kb, _ = server
    ids = " ".join(f"o{index}" for index in range(105))
    kb.add(
        make_paper_rows("Jun Li", "Ysolde Prack", ids, year=2020),
        [
            row | {"id": f"o{row['id']}", "name": "Jun Li", "year": 1990}
            for row in WEI_WANG_ROWS[2:]
        ],
    )
    kb.feedback({"same": ["o0", "oc1"]})
    entity_id = get_entity_id(kb, "o0")
    staying_number = kb.feedback({"about": entity_id, "has": {"homepage": "a"}}).feedback.number
    moving_number = kb.feedback({"about": entity_id, "has": {"homepage": "b"}}).feedback.number
    browser.get(get_entity_url(server, "o0"))
    browser.wait_until(lambda: browser.query_all("[data-loaded]"))
    browser.query_one(".groups summary").click()
    browser.query_all("[data-tick]")[1].click()
    assert "2 on other pages" in browser.text
    browser.click_and_wait("[value=split]")
    browser.query_one(f"[name=keep-{staying_number}][value=stays]").click()
    browser.query_one(f"[name=keep-{moving_number}][value=goes]").click()
    browser.click_and_wait("button.main")
    assert [
        (len(profile.mentions), profile.values("homepage")) for profile in kb.show("Jun Li")
    ] == [
        (105, ["a"]),
        (2, ["b"]),
    ]
    assert not any(item.feedback for item in kb.review())

    browser.type_and_wait("body", "u")
    assert {entry.status for entry in kb.log() if entry.reason == "chosen in a split"} == {"undone"}
    assert kb.show("oc1")[0].values("homepage") == ["a", "b"]

    def get_scroll_offset_after_load():
        browser.wait_until(lambda: not browser.query_all("[data-load]:not([data-loaded])"))
        return browser.execute_script("return scrollY")

    get_scroll_offset_after_load()
    browser.execute_script("scrollTo(0, 2000)")
    browser.select_mentions("o50")
    browser.click_and_wait("[value=confirm]")
    assert get_scroll_offset_after_load() == pytest.approx(2000, abs=1)


def test_coauthors_with_the_same_name_link_to_separate_profiles(browser, server):
    kb, _ = server
    coauthors = [
        {"name": "Y. Liu", "author_id": "scopus:1"},
        {"name": "Y. Liu", "author_id": "scopus:2"},
        {"name": "Yi Liu", "author_id": "scopus:3"},
    ]
    affiliations = [
        "Dept. of Botany, Northmere University, Northmere",
        "Botany Dept, Northmere University",
        "Caldwick",
    ]
    kb.add(
        [
            {
                "id": f"g{index}",
                "doi": f"10.5555/g{index}",
                "title": f"Ferns {index}",
                "year": 2000 + index,
                "authors": [
                    {"name": "Wen Halvor", "orcid": ORCID_B, "affiliations": [affiliations[index]]},
                    coauthor,
                ],
            }
            for index, coauthor in enumerate(coauthors)
        ]
    )
    browser.get(get_entity_url(server, "g0/halvor_w"))
    links = {
        link.get_attribute("href") for link in browser.query_all(".attributes a[href^='/entity']")
    }
    assert links == {get_entity_url(server, f"g{index}/liu_y") for index in range(3)}
    assert "and 1 like it" in browser.text and "Caldwick" in browser.query_one(".papers").text
    assert browser.query_all("[href='https://doi.org/10.5555/g0']")
    assert len(browser.query_all(".years rect")) == 3


def test_orcid_is_validated_and_a_conflict_is_shown(browser, server):
    kb, _ = server
    kb.add(
        make_paper_rows("Kesia Lunt", "", "k1", orcid=ORCID_A),
        make_paper_rows("Otto Venn", "", "v1", "Tides"),
    )
    browser.get(get_entity_url(server, "v1"))
    browser.add_attribute("ORCID", "0000-0001")
    assert "no ORCID" in browser.text
    browser.get(get_entity_url(server, "v1"))
    browser.add_attribute("orcid", ORCID_A)
    assert "Someone else has this ORCID" in browser.text and "Kesia Lunt" in browser.text
    browser.click_and_wait("button.main")
    assert "is also on Kesia Lunt" in browser.text


def test_history_shows_moves_and_reasons_and_reload_shows_the_current_status(browser, server):
    kb, site = server
    kb.add(make_paper_rows("Dalia Fenwarth", "Ada Crisk", "h1 h2 h3", "Lichen"))
    browser.get(get_entity_url(server, "h1"))
    browser.select_mentions("h2")
    browser.query_one("[name=reason]").send_keys("not on her CV")
    browser.click_and_wait("[value=split]")
    kb.feedback({"same": ["h1", "h2"]})
    browser.refresh()
    assert "overruled" in browser.query_one(".change").text
    browser.get(f"{site}/history")
    for query in ("lichen parth2", "Fenwarth", "her CV"):
        browser.query_one("[name=about]").clear()
        browser.type_and_wait("[name=about]", f"{query}\n")
        assert "Rajarshi" not in browser.text
        for expected in ("Lichen parth2", "from Dalia Fenwarth", "not on her CV"):
            assert expected in browser.text


def test_undo_that_moves_other_mentions_requires_confirmation(browser, server):
    kb, site = server
    kb.add(
        make_paper_rows("Zsolt Halmodi", "Ada Crisk", "z1 z2"),
        make_paper_rows("Irune Zabarte", "", "i1 i2 i3", "Sand"),
    )
    split_number = kb.feedback({"split": ["z2"]}).feedback.number
    browser.get(f"{site}/history?changed={split_number}")
    kb.feedback({"same": ["z2", "i1"]})
    browser.type_and_wait("body", "u")
    assert "would move too" in browser.text and get_entity_id(kb, "z1") != get_entity_id(kb, "i1")
    browser.click_and_wait("button.main")
    assert get_entity_id(kb, "z1") == get_entity_id(kb, "i1")


def test_review_answers_are_debounced(browser, server):
    kb, site = server
    browser.get(f"{site}/review?all=yes")
    entry_count = len(kb.log())
    browser.type_and_wait("body", "d")
    # A timestamp in the future keeps the next key press within the debounce interval.
    browser.execute_script("sessionStorage.answered = Date.now() + 60000")
    browser.query_one("body").send_keys("d")
    browser.type_and_wait("body", "k")
    assert len(kb.log()) == entry_count + 1


def test_markup_is_escaped(browser, server):
    kb, site = server
    markup = """"><img src=x id=injected><script>document.title='run'</script>"""
    kb.add(
        [
            {"id": markup + str(index), "name": "Ada Crisk", "title": markup, "venue": markup}
            for index in range(2)
        ]
    )
    correction = kb.feedback(
        {
            "about": markup + "0",
            "has": {markup: markup, "homepage": "javascript:alert(1)"},
            "reason": markup,
        }
    ).feedback
    for page in (
        f"entity/{correction.entity}?changed={correction.number}",
        f"entity/{correction.entity}/tree",
        "history",
        "",
        "?q=injected",
    ):
        browser.get(f"{site}/{page}")
        assert markup in browser.query_one("main").get_attribute("textContent")
        assert not browser.query_all("#injected, main script, a[href^=javascript]")


def test_keyboard_review_handles_concurrent_answers(browser, site, das):
    das.remove("E1")
    for page, advice in (("", "kb add"), ("review", "kb add")):
        browser.get(f"{site}/{page}")
        assert advice in browser.text
    das.add(WEI_WANG_ROWS, people=[{"id": "s1", "name": "Otto Venn"}])
    browser.get(site)
    assert "1 known person without a profile" in browser.text

    def get_displayed_ids(side):
        return [field.get_attribute("value") for field in browser.query_all(f"[name={side}]")]

    def get_displayed_sides():
        return [get_displayed_ids("a"), get_displayed_ids("b")]

    def is_same_person(sides):
        """Compare the id prefixes, which are the true entities of `WEI_WANG_ROWS`."""
        first_ids, second_ids = sides
        return first_ids[0][0] == second_ids[0][0]

    def submit_answer(sides):
        das.feedback({"same" if is_same_person(sides) else "different": sides})

    first, second, third = (item.sides for item in das.review())
    browser.get(f"{site}/review?all=yes")
    assert get_displayed_sides() == first and "3 questions" in browser.text
    evidence_rect = browser.query_one(".evidence").rect
    assert evidence_rect["y"] + evidence_rect["height"] < 700
    submit_answer(first)
    browser.type_and_wait("body", "k")
    assert get_displayed_sides() == second  # no item is skipped

    submit_answer(second)
    browser.type_and_wait("body", "d" if is_same_person(second) else "s")
    assert "has changed since" in browser.text and das.log(1)[0].status == "holds"
    browser.click_and_wait("a.main")
    assert get_displayed_sides() == third

    entry_count = len(das.log())
    submit_script = """const form = document.querySelector('.actions');
        const body = new FormData(form, form.querySelector('[value=same]'));
        return fetch('/feedback', {method: 'post', body}).then(response => response.status)"""
    assert browser.execute_script(submit_script) == 200
    time.sleep(0.5)  # longer than the debounce interval of the answer keys
    browser.type_and_wait("body", "s")
    assert len(das.log()) == entry_count + 1
    assert "queue is empty" in browser.text and "export" in browser.text
    browser.type_and_wait("body", "u")
    assert get_displayed_sides() == third
