import json
import threading
from http.client import HTTPConnection

import numpy as np
import pytest

from lensfinder.errors import DamagedRunError, InputError
from lensfinder.grading import session
from lensfinder.grading.server import GradingServer
from lensfinder.operations.rank import rank
from lensfinder.storage.grades import Grade, record_grades
from lensfinder.storage.verdicts import consensus, graded_objects
from tests.browser import open_page, serving
from tests.scored_runs import FIRST_ID, give_radii, make_run, objects

MARKUP = "<b>tile</b>"
IDS = [str(FIRST_ID + index) for index in range(5)]


@pytest.fixture
def run(tmp_path):
    tile = objects(5, score=[9, 8, 7, 6, 5])
    run = make_run(tmp_path / "run", [tile], stamps=True, names=[MARKUP])
    rank(run)
    give_radii(run, 1.8)
    return run


@pytest.fixture
def server(run):
    with serving(run) as server:
        yield server


def wait_for(page, selector, text):
    page.locator(selector, has_text=text).wait_for()


def saved(run):
    return [grades for grades in run.candidates()["grades"] if grades]


@pytest.fixture(scope="module")
def laptop():
    with open_page(viewport={"width": 1280, "height": 610}) as page:
        page.set_default_timeout(10_000)
        yield page


@pytest.fixture
def page(laptop, server):
    laptop.goto(server.url)
    wait_for(laptop, "#title", "Rank 1")
    yield laptop
    laptop.goto("about:blank")


@pytest.fixture
def hold(server, monkeypatch):
    """Delays the replies of one of the session's methods until the event that it gives is set."""
    gate = threading.Event()

    def delay(name):
        method = getattr(server.session, name)
        monkeypatch.setattr(server.session, name, lambda *a, **k: gate.wait(10) and method(*a, **k))
        return gate

    yield delay
    gate.set()


def assert_on_screen(page, selector):
    box, window = page.locator(selector).bounding_box(), page.viewport_size
    assert 0 <= box["y"] < box["y"] + box["height"] <= window["height"]
    assert 0 <= box["x"] < box["x"] + box["width"] <= window["width"]


def test_two_graders_work_from_the_keyboard(run, page):
    assert page.locator("#members li").all_inner_texts() == ["8.50", "9.00", "9.50"]
    assert {IDS[0], MARKUP} < set(page.locator("dd").all_inner_texts())
    ring, image = (page.locator(x).first.bounding_box() for x in (".ring", "#image"))
    assert ring["width"] / image["width"] == pytest.approx(3.6 / 20.2, abs=0.01)

    pictures = []
    for key in "vvs":
        with page.expect_response(
            lambda reply: IDS[0] in reply.url and reply.url[-1] == "0"
        ) as seen:
            page.keyboard.press(key)
        pictures.append(seen.value.body())
    assert len(set(pictures)) == 3

    for key, rank_shown in zip("abcnu", "23454", strict=True):
        page.keyboard.press(key)
        wait_for(page, "#title", f"Rank {rank_shown}")
    assert saved(run) == ["A (first)", "B (first)", "C (first)"]

    page.fill("#grader", "")
    page.keyboard.type("banana\n")
    wait_for(page, "#title", "Rank 1")
    page.keyboard.press("n")
    wait_for(page, "#title", "Rank 2")
    page.reload()
    wait_for(page, "#progress", "1 of 5 graded")
    assert saved(run) == ["N (banana); A (first)", "B (first)", "C (first)"]


@pytest.mark.parametrize("slow", ["grade", "candidate", "picture"])
def test_keys_pressed_before_the_next_pictures_are_refused(run, page, hold, slow):
    gate = hold(slow)
    page.keyboard.type("abnu", delay=50)
    wait_for(page, "#message.error", "ignored")
    assert page.inner_text("#title") == "Rank 1"
    gate.set()
    wait_for(page, "#title", "Rank 2")
    assert "Saved A for rank 1. A press was ignored" in page.inner_text("#message.error")
    assert saved(run) == ["A (first)"]


def test_a_candidate_can_be_graded_while_another_band_loads(run, page, hold):
    gate = hold("picture")
    page.keyboard.type("va")
    page.wait_for_function("() => document.querySelector('#views').ariaBusy === 'true'")
    gate.set()
    wait_for(page, "#title", "Rank 2")
    assert saved(run) == ["A (first)"]


def test_a_double_click_grades_one_candidate_however_quick_the_save(run, page):
    page.click("[data-grade=B]")
    wait_for(page, "#title", "Rank 2")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    wait_for(page, "#message.error", "double click")
    assert saved(run) == ["B (first)"]


@pytest.mark.parametrize("key", ["Enter", "c"])
def test_a_held_key_grades_one_candidate(run, page, key):
    page.focus("[data-grade=C]")
    page.keyboard.down(key)
    wait_for(page, "#title", "Rank 2")
    page.keyboard.down(key)
    page.keyboard.up(key)
    wait_for(page, "#message.error", "held down")
    assert saved(run) == ["C (first)"]


def test_a_click_that_ends_the_typing_of_a_name_grades_nothing(run, page):
    page.keyboard.press("a")
    wait_for(page, "#title", "Rank 2")
    page.fill("#grader", "second")
    page.hover("[data-grade=N]")
    page.mouse.down()
    wait_for(page, "#title", "Rank 1")
    page.mouse.up()
    wait_for(page, "#message.error", "ignored")
    page.click("[data-grade=B]")
    wait_for(page, "#title", "Rank 2")
    assert saved(run) == ["A (first); B (second)"]


def test_a_failed_save_is_in_sight_and_the_page_stays_put(run, page, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(session, "record_grades", full_disk)
    page.keyboard.press("a")
    wait_for(page, "#message.error", "No space left")
    assert page.inner_text("#title") == "Rank 1"
    for selector in ("#message", "#image", "#residual", "#undo"):
        assert_on_screen(page, selector)


def test_pictures_of_a_later_search_are_not_graded_as_the_earlier_candidates(run, page, tmp_path):
    page.keyboard.press("a")
    wait_for(page, "#title", "Rank 2")
    make_run(tmp_path / "run", [objects(16)], stamps=True)
    for shown in ("Rank 3", "Rank 4"):
        page.keyboard.press("ArrowRight")
        wait_for(page, "#title", shown)
    page.keyboard.press("n")
    wait_for(page, "#message.error", "without its pictures")
    assert "searched again" in page.inner_text("#scale")
    assert len((run.folder / "grades").names()) == 1


def test_a_mosaic_grades_the_rest_and_shows_the_picked_singly(run, page):
    page.keyboard.press("m")
    wait_for(page, "#title", "Mosaic")
    page.keyboard.press("a")
    page.locator("#tiles button").nth(2).click()
    page.keyboard.press("n")
    wait_for(page, "#title", "Rank 3")
    assert list(run.candidates()["grade"]) == ["N", "N", "", "N", "N"]
    page.keyboard.press("u")
    wait_for(page, "#title", "Mosaic")
    assert saved(run) == []
    page.click("#rest")
    wait_for(page, "#end:visible", "lensfinder rank")
    assert len(saved(run)) == 5


def test_more_like_this_reaches_below_the_threshold(run, laptop, monkeypatch):
    features = np.float32([[1, 0], [0, 1], [0, 2], [0.1, 1], [2, 0]])
    monkeypatch.setattr("lensfinder.selection.features._measure", lambda *_: features)
    rank(run, top=2)
    with serving(run) as server:
        laptop.goto(server.url)
        wait_for(laptop, "#title", "Rank 1")
        laptop.keyboard.press("l")
        wait_for(laptop, "#title", "Like rank 1")
        laptop.locator("#tiles button").first.click()
        laptop.keyboard.press("n")
        wait_for(laptop, "#title", "Below the threshold")
        laptop.keyboard.press("b")
        wait_for(laptop, "#title", "Rank 1")
    assert list(rank(run, top=5)["grade"]) == ["", "N", "N", "N", "B"]


def test_tags_and_a_comment_are_saved_with_the_grade_and_shown_again(run, page):
    page.keyboard.type("13tan arc? <b>\nc")
    wait_for(page, "#title", "Rank 2")
    assert (page.input_value("#comment"), page.locator("#tags :checked").count()) == ("", 0)
    assert saved(run) == ["C (first)"]
    assert run.candidates()["notes"][0] == "ring, merger, an arc? <b> (first)"
    page.keyboard.press("ArrowLeft")
    wait_for(page, "#title", "Rank 1")
    assert page.input_value("#comment") == "an arc? <b>"


def test_a_grader_is_offered_and_known_in_any_case(run, page):
    record_grades(run.folder, [Grade(id=IDS[0], grader="Alice", grade="A")])
    page.fill("#grader", "")
    page.keyboard.type("alice \n")
    wait_for(page, "#progress", "1 of 5")
    assert page.input_value("#grader") == page.text_content("#graders option") == "Alice"


def test_a_page_outlives_its_server(run, server, page):
    server.shutdown()
    server.server_close()
    page.keyboard.press("a")
    wait_for(page, "#message.error", "not running")
    with serving(run):
        page.keyboard.press("b")
        wait_for(page, "#title", "Rank 2")
    assert saved(run) == ["B (first)"]


def test_a_wide_ring_stays_centred_under_zoom(run, laptop):
    give_radii(run, 7.0)
    with serving(run) as server:
        laptop.goto(server.url)
        wait_for(laptop, "#title", "Rank 1")
        laptop.keyboard.press("z")
        ring, stamp = (laptop.locator(x).first.bounding_box() for x in (".ring", ".stamp"))
    assert ring["width"] / stamp["width"] == pytest.approx(14 / 10.1, abs=0.02)
    for at, size in (("x", "width"), ("y", "height")):
        assert ring[at] + ring[size] / 2 == pytest.approx(stamp[at] + stamp[size] / 2, abs=1)


def test_the_page_fits_a_laptop_and_a_phone_and_prints(page):
    for size in ({"width": 390, "height": 660}, {"width": 1280, "height": 610}):
        page.set_viewport_size(size)
        for selector in ("#grader", "#image", "#residual", "[data-grade=A]", "#mosaic"):
            assert_on_screen(page, selector)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert_on_screen(page, "#ring")
    page.emulate_media(media="print")
    assert page.is_visible("#residual")
    assert page.is_hidden("footer")
    page.emulate_media(media="screen")


@pytest.mark.parametrize(
    ("headers", "changes", "status"),
    [
        ({}, {}, 200),
        ({"Origin": "http://elsewhere.invalid"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Origin": "http://elsewhere.invalid", "Host": "elsewhere.invalid"}, {}, 403),
        ({"Content-Type": "text/plain"}, {}, 403),
        ({}, {"id": "7"}, 400),
        ({}, {"place": {"ra": 1, "dec": 2}}, 400),
        ({}, {"grade": "Z"}, 400),
        ({}, {"grader": " "}, 400),
    ],
)
def test_only_sound_grades_from_the_page_itself_are_saved(run, server, headers, changes, status):
    assert server.server_address[0] == "127.0.0.1"
    own = {"Origin": server.url.rstrip("/"), "Content-Type": "application/json"}
    answer = {"id": IDS[0], "grader": "first", "grade": "A"} | changes
    body = {"grader": answer.pop("grader"), "answers": [answer]}
    connection = HTTPConnection(*server.server_address)
    connection.request("POST", "/grade", json.dumps(body), own | headers)
    assert connection.getresponse().status == status
    connection.close()
    assert len(saved(run)) == (status == 200)


def test_a_port_in_use_is_a_clear_error(server):
    with pytest.raises(InputError, match="Choose another"):
        GradingServer(server.session, server.server_port)


def test_undo_restores_the_earlier_grade_and_erases_no_file(run):
    for letter in ("A", "N", None):
        record_grades(run.folder, [Grade(id=IDS[1], grader="first", grade=letter)])
    rank(run)
    assert sum(name[0].isdigit() for name in (run.folder / "grades").names()) == 3
    rows = graded_objects(run).select(["id", "grade", "is_lens"]).to_pylist()
    assert rows == [{"id": FIRST_ID + 1, "grade": "A", "is_lens": True}]


def test_a_damaged_grade_file_is_named_and_never_skipped(run):
    record_grades(run.folder, [Grade(id=IDS[1], grader="first", grade="A")])
    (name,) = (run.folder / "grades").names()
    run.folder.write(f"grades/{name}", "[{")
    with pytest.raises(DamagedRunError, match=name):
        rank(run)


def test_graders_who_disagree_get_the_more_doubtful_mean():
    assert [consensus(letters) for letters in ("AB", "AAB", "AN", "BC", "AC")] == list("BACCB")
