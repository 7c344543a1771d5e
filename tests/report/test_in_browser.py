import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.ui import Select, WebDriverWait

from screening import query_results
from tests.report.pages import MARKUP, page_of


def one(browser, selector):
    return browser.find_element("css selector", selector)


def shown(browser, selector):
    return [each for each in browser.find_elements("css selector", selector) if each.is_displayed()]


def files(browser):
    return [each.text for each in shown(browser, ".card .file")]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def leave_by(browser, key):
    page = one(browser, "body")
    press(browser, key)
    WebDriverWait(browser, 30).until(staleness_of(page))


def view_box(browser):
    return np.array(one(browser, "#view").get_dom_attribute("viewBox").split(), float)


@pytest.fixture
def worklist(browser, reviewed):
    browser.get((reviewed / "report/worklist.html").as_uri())
    return browser


@pytest.fixture
def sick(browser, reviewed):
    browser.get(page_of(reviewed, "sick.jpg").as_uri())
    return browser


def test_the_overview_counts_and_leads_to_each_list(browser, reviewed):
    browser.get((reviewed / "report/index.html").as_uri())
    assert one(browser, "h1").text == "7 images of 4 patients"
    assert [each.text for each in shown(browser, ".large")] == ["4", "1", "1", "1"]
    assert "3 refer, 1 incomplete, 0 clear" in one(browser, "#visits").text
    assert "Too dark 1" in one(browser, ".panels").text
    assert "Truncated 1" in one(browser, ".panels").text
    for action, name in [("recapture", "dark"), ("unjudged", "cut"), ("clear", "fellow")]:
        one(browser, f".tile.{action}").click()
        assert files(browser) == [f"{name}.jpg"]
        browser.back()


def test_a_search_keeps_a_visit_whole(worklist):
    press(worklist, "/", "SICK north")
    assert files(worklist) == ["sick.jpg", "fellow.jpg"]
    assert one(worklist, "#matches").text == "2 of 5 images"


def test_dates_narrow_the_list_and_hide_no_undated_referral(worklist):
    for name in ("from", "to"):
        worklist.execute_script(
            "arguments[0].value = '2026-05-01';"
            "arguments[0].dispatchEvent(new Event('input', {bubbles: true}))",
            one(worklist, f"[name={name}]"),
        )
    assert sorted(files(worklist)) == ["fellow.jpg", "gone.jpg", "sick.jpg"]
    assert "undated" in one(worklist, "#matches").text


def test_grade_and_lesion_filter_the_list(worklist, reviewed):
    sql = "SELECT grade, cotton_wool_count FROM images WHERE path LIKE '%sick.jpg'"
    (row,) = query_results(reviewed, sql).to_pylist()
    Select(one(worklist, "[name=lesion]")).select_by_value("cotton_wool")
    assert ("gone.jpg" in files(worklist)) == (row["cotton_wool_count"] > 0)
    Select(one(worklist, "[name=lesion]")).select_by_value("hemorrhage")
    assert "gone.jpg" in files(worklist)
    Select(one(worklist, "[name=grade]")).select_by_value("4")
    assert ("gone.jpg" in files(worklist)) == (row["grade"] == 4)


def test_the_keyboard_walks_the_filtered_list_and_comes_back(worklist):
    press(worklist, "/", "sick")
    one(worklist, "h1").click()
    press(worklist, "j")
    leave_by(worklist, Keys.ENTER)
    assert (one(worklist, "#back").text, worklist.title[:8]) == ("1 of 2", "sick.jpg")
    leave_by(worklist, Keys.RIGHT)
    assert (one(worklist, "#back").text, worklist.title[:10]) == ("2 of 2", "fellow.jpg")
    assert one(worklist, "#next").get_dom_attribute("href") is None
    leave_by(worklist, Keys.ESCAPE)
    assert files(worklist) == ["sick.jpg", "fellow.jpg"]
    assert "fellow.jpg" in worklist.switch_to.active_element.text


def test_every_lesion_of_the_table_is_drawn_in_its_place(sick, reviewed):
    lesions = query_results(reviewed, "FROM lesions WHERE path LIKE '%sick.jpg'").to_pylist()
    drawn = sick.execute_script(
        """return [...document.querySelectorAll('.lesion')].map((shape) => {
            const { x, y, width, height } = shape.getBBox();
            return [shape.parentNode.dataset.class, x + width / 2, y + height / 2];
        })"""
    )
    assert len(drawn) == len(lesions) > 10
    for row in lesions:
        assert any(
            name == row["lesion_class"]
            and row["x_min"] - 1 <= x <= row["x_max"] + 1
            and row["y_min"] - 1 <= y <= row["y_max"] + 1
            for name, x, y in drawn
        )
    assert min(ring.size["width"] for ring in shown(sick, "circle.lesion")) >= 12
    assert "reaches the threshold of" in one(sick, "#why").text


def test_layers_toggle(sick):
    rings, outlines = one(sick, "circle.lesion"), one(sick, "[data-class=hemorrhage] .lesion")
    press(sick, "1")
    assert not rings.is_displayed() and outlines.is_displayed()
    press(sick, "o")
    assert not outlines.is_displayed()
    press(sick, "hh")
    assert [each.get_dom_attribute("data-class") for each in shown(sick, ".heat")] == ["hemorrhage"]
    one(sick, "[name=heat][value=hemorrhage]").click()
    assert shown(sick, ".heat") == []
    press(sick, "r")
    assert "red-free" in one(sick, "#photograph").value_of_css_property("filter")


def test_zoom_pan_and_the_tour_of_lesions(sick):
    whole = view_box(sick)
    press(sick, "+")
    zoomed = view_box(sick)
    assert zoomed[2] == pytest.approx(whole[2] / 1.5)
    ActionChains(sick).drag_and_drop_by_offset(one(sick, "#view"), 50, 0).perform()
    assert view_box(sick)[0] < zoomed[0]
    press(sick, "l")
    lesion, view = one(sick, ".lesion.current").rect, one(sick, "#view").rect
    for start, length in [("x", "width"), ("y", "height")]:
        middle = view[start] + view[length] / 2
        assert lesion[start] + lesion[length] / 2 == pytest.approx(middle, abs=3)
    press(sick, "0")
    assert view_box(sick) == pytest.approx(whole)


@pytest.mark.parametrize(
    ("name", "words"), [("gone", "is gone"), ("changed", "has changed"), ("cut", "not be read")]
)
def test_a_file_that_cannot_be_shown_has_a_placeholder(browser, reviewed, name, words):
    browser.get(page_of(reviewed, f"{name}.jpg").as_uri())
    assert words in one(browser, ".stage .placeholder").text
    assert " of " in one(browser, "#back").text


def test_names_and_manifest_values_stay_text(worklist):
    press(worklist, "/", "onerror")
    assert [each.text for each in shown(worklist, ".visit h2")] == [f"Patient {MARKUP}"]
    shown(worklist, ".card")[0].click()
    assert one(worklist, "dd").text == MARKUP
    assert one(worklist, "#path").text.endswith(f"{MARKUP.replace('/', '')}.jpg")
    assert worklist.find_elements("css selector", "[onerror]") == []
