"""The report in headless Chromium, loaded from a file."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from report_files import BASKETS, HOSTILE, KINDS, hostile_rules
from stages import mine, report

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    report(mine(BASKETS, min_count=30)).save(directory / "baskets.html")
    report(hostile_rules(directory)).save(directory / "hostile.html")
    report(*(make() for make in KINDS.values()), k=3).save(directory / "everything.html")
    rules = mine(BASKETS, min_count=100, max_length=2)
    extremes = [2.00001, float("nan"), float("inf"), 2.00002, -1000.0]
    report(rules.take(np.arange(5)).with_columns({"score": np.array(extremes)})).save(
        directory / "extremes.html"
    )
    return directory


@pytest.fixture
def open_page(browser, pages):
    """Return a function that opens a page and records its errors and its requests for other URLs."""
    context = browser.new_context(offline=True)

    def open_page(name, width=1200):
        page, url = context.new_page(), (pages / f"{name}.html").as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.errors, page.requests_made = [], []
        page.on("console", lambda message: page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: request.url == url or page.requests_made.append(request.url))
        page.goto(url)
        return page

    yield open_page
    context.close()


def read_column(page, title):
    number = page.locator("th").all_text_contents().index(title) + 1
    return page.locator(f"tbody tr:visible td:nth-child({number})").all_text_contents()


def read_rules(page):
    return list(map("{} => {}".format, read_column(page, "if"), read_column(page, "then"), strict=False))


def sort_by_column(page, title):
    page.get_by_role("button", name=title, exact=True).click()


@pytest.mark.parametrize("width", [320, 768, 1200])
@pytest.mark.parametrize("name", ["everything", "hostile"])
def test_page_has_no_requests_errors_or_horizontal_overflow(open_page, name, width):
    page = open_page(name, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.errors == page.requests_made == []


def test_content_security_policy_blocks_requests(open_page, pages):
    (pages / "beside.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>')
    refused = open_page("baskets").evaluate(
        """() => new Promise((done) => {
            document.addEventListener("securitypolicyviolation", (event) => done(event.effectiveDirective));
            Object.assign(new Image(), {src: "beside.svg", onload: () => done("loaded")});
        })"""
    )
    assert refused == "img-src"


def test_search_matches_all_words_case_insensitively(open_page):
    page = open_page("baskets")
    everything = read_rules(page)
    expected = [rule for rule in everything if "pasta" in rule and "parmesan" in rule]
    page.get_by_role("searchbox").fill(" PASTA parmesan")
    assert expected and read_rules(page) == expected
    assert page.locator("output").text_content() == f"{len(expected)} of {len(everything)} rows match"
    page.get_by_role("searchbox").fill(".*")
    assert read_rules(page) == []
    page.get_by_role("searchbox").fill("")
    assert read_rules(page) == everything


def test_sorting_cycles_descending_ascending_original(open_page):
    page = open_page("baskets")
    original, counts = read_rules(page), read_column(page, "n_consequent")
    assert any("," in count for count in counts)
    for descending in (True, False):
        sort_by_column(page, "n_consequent")
        expected = sorted(counts, key=lambda count: int(count.replace(",", "")), reverse=descending)
        assert read_column(page, "n_consequent") == expected
    sort_by_column(page, "n_consequent")
    assert read_rules(page) == original
    sort_by_column(page, "then")
    assert read_column(page, "then") == sorted(read_column(page, "then"))


def test_sorting_uses_exact_values_and_leaves_empty_cells_last(open_page):
    page = open_page("extremes")
    sort_by_column(page, "score")
    assert read_column(page, "score") == ["∞", "2.00", "2.00", "-1,000", ""]
    down = read_rules(page)
    sort_by_column(page, "score")
    assert read_rules(page) == [*down[3::-1], down[4]]


def test_hostile_names_are_escaped(open_page):
    page = open_page("hostile")
    assert page.title() == "Findings in hostile.csv"
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    for selector in (".rule bdi", ".items bdi"):
        assert set(HOSTILE) <= set(page.locator(selector).all_text_contents())
    tooltips = " ".join(page.locator(".plot title").all_text_contents())
    assert all(name in tooltips for name in (HOSTILE[0], HOSTILE[2], HOSTILE[3], HOSTILE[4]))
    page.get_by_role("searchbox").fill("<script>")
    assert len(read_rules(page)) == 2


def test_hovering_over_a_graph_rule_dims_the_others(open_page):
    page = open_page("baskets")
    page.locator(".graph-layers .number").nth(1).hover()
    assert page.locator(".graph-layers .number:not(.dimmed)").all_text_contents() == ["2"]


def test_print_truncates_the_table_with_a_note(open_page):
    page = open_page("baskets", 690)
    page.emulate_media(media="print")
    assert len(read_rules(page)) == 40 and page.get_by_text("In print it ends after 40 rows").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 690
