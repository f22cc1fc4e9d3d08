"""The pages in Chromium, which must be on the PATH."""

import shutil

import pytest
from conftest import SAMPLE, cli
from playwright.sync_api import sync_playwright

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    assert shutil.which("chromium"), "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture(params=["light", "dark"])
def show(browser, tmp_path, request):
    page, errors = (
        browser.new_page(color_scheme=request.param, offline=True, viewport={"width": 1100, "height": 720}),
        [],
    )
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(*arguments):
        cli(*arguments, "--html", tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.screenshot(path=tmp_path / "page.png")
    assert errors == []
    assert page.locator("img").count() == 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)'") == (
        request.param == "light"
    )


def test_groups_are_searched_from_the_keyboard(show, tmp_path):
    cli("train", "--pairs", f"{SAMPLE}:en,fr,de", "--vocab-size", 2048, "--out", tmp_path / "t")
    page = show("inspect", tmp_path / "t")
    page.keyboard.press("Tab")
    page.keyboard.type("king")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert all(word in page.locator("details[open]").inner_text() for word in ("roi", "König", "Score"))


def test_stats_colour_right_to_left_text(show, tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    (tmp_path / "a.en").write_text(f"The king {HOSTILE}\n")
    (tmp_path / "a.ar").write_text("الملك في البيت\n", encoding="utf-8")
    page = show("stats", tmp_path / "t", "--text", tmp_path / "a.en", tmp_path / "a.ar")
    assert page.locator("div[dir=auto]").all_inner_texts() == [f"The king {HOSTILE}", "الملك في البيت"]
    assert page.locator("div:dir(rtl)").count() == 1


def test_links_light_up(show, tmp_path):
    (tmp_path / "pairs").write_text(
        f"the king and a dog ||| un chien et le roi\n{HOSTILE} 7 ||| الملك في 7\n", encoding="utf-8"
    )
    page = show("align", "--pairs", tmp_path / "pairs", "--aligner", "mock")
    page.get_by_text("king").focus()
    assert page.locator(".token.chosen").all_inner_texts() == ["king", "roi"]


@pytest.mark.parametrize("algorithm", ["byte-bpe", "sp-unigram", "cobpe"])
def test_explain_keeps_text_as_text(show, algorithm):
    page = show(
        "explain", "--algorithm", algorithm, f"the cat in the hat {HOSTILE} ## </w>", "--encode", HOSTILE
    )
    page.keyboard.press("ArrowRight")
    assert "Step 1 of" in page.inner_text("main") and HOSTILE in page.inner_text("main")


def test_explain_steps_forward_and_back(show):
    page = show("explain", "--algorithm", "classic-bpe", "there is a van in the fog", "--encode", "theater")
    page.keyboard.press("ArrowRight")
    assert "4 pairs tie" in page.inner_text("main")
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert page.locator(".tree .token").all_inner_texts() == ["the", "th", "t", "h", "e"]
