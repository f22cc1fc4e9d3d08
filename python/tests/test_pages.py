"""The pages in Chromium, which must be on the PATH."""

import shutil

import pytest
from conftest import SAMPLE, cli
from playwright.sync_api import expect, sync_playwright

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
    """Each test runs in the light on a desk, and in the dark on a phone."""
    size = {"width": 1100, "height": 720} if request.param == "light" else {"width": 390, "height": 800}
    page, errors = (
        browser.new_page(color_scheme=request.param, offline=True, viewport=size, has_touch=True),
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
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("img").count() == 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)'") == (
        request.param == "light"
    )


def test_groups_are_searched_from_the_keyboard(show, tmp_path):
    cli("train", "--pairs", f"{SAMPLE}:en,fr,de", "--vocab-size", 2048, "--out", tmp_path / "t")
    page = show("inspect", tmp_path / "t")
    assert "twice their links" in page.inner_text("main")
    page.keyboard.press("Tab")
    page.keyboard.type("king")
    assert all(word in page.locator("details[open]").inner_text() for word in ("roi", "König", "Score"))
    assert "is linked to" in page.locator("details[open]").inner_text()
    page.get_by_label("Word").fill(
        page.evaluate(
            "data.alone.find(({members}) => data.own_translations.includes(members[0].id)).members[0].text"
        )
    )
    assert "is its own translation" in page.locator("details[open]").inner_text()
    page.get_by_label("Word").fill(
        page.evaluate("data.alone.find(({members}) => members[0].language == 'en').members[0].text")
    )
    page.get_by_label("Language").select_option(label="fr")
    assert "is filtered out" in page.get_by_role("status").inner_text()
    page.get_by_label("Language").select_option(label="all")
    page.get_by_label("Word").fill("<0xE0>")
    assert "1 found" in page.get_by_role("status").inner_text()
    page.get_by_label("Word").fill(" kingdoms")
    assert "is not one token" in page.get_by_role("status").inner_text()
    page.get_by_label("Word").fill(" in")
    assert " in" in page.locator("details[open] summary .token").all_text_contents()
    assert page.locator("details[open] .space").first.bounding_box()["width"] > 3
    page.get_by_label("Word").fill(" are")
    assert "Left out" in page.locator("details[open]").inner_text()
    lonely = page.evaluate(
        "data.alone.find((group) => group.left_out.some((other) => other.reason.includes('best'))).members[0].text"
    )
    page.get_by_label("Word").fill(lonely)
    assert all(
        words in page.locator("details[open]").inner_text() for words in ("shares no group", "prefers")
    )


def test_stats_compare_tokenizers_in_any_script(show, tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    cli("train", "--text", f"{SAMPLE}:en", "--vocab-size", 300, "--out", tmp_path / "small")
    texts = {"en": f"The king {HOSTILE}", "ar": "الملك في البيت", "zh": "国王在家里。" * 40}
    for language, text in texts.items():
        (tmp_path / f"a.{language}").write_text(text + "\n", encoding="utf-8")
    page = show(
        "stats",
        tmp_path / "t",
        tmp_path / "small",
        "--text",
        *(tmp_path / f"a.{language}" for language in texts),
    )
    assert page.locator(".sample").all_inner_texts()[::2] == [
        texts["en"],
        texts["ar"],
        texts["zh"][:200] + "…",
    ]
    assert page.locator(".sample:dir(rtl)").count() == page.get_by_text("no spaces").count() == 2
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
    # These files are no translations of each other, so each has a scale of its own.
    assert widths[0] < widths[1] == max(widths[4:])


def test_links_show_their_partner_by_touch_and_keyboard(show, tmp_path):
    arabic = "الملك في New York مع 7 " + "الكلب الكبير " * 20
    pairs = f"the king and a dog ||| un chien et le roi\n7 {'long words ' * 20}{HOSTILE} ||| {arabic}\n"
    (tmp_path / "pairs").write_text(pairs, encoding="utf-8")
    page = show("align", "--pairs", tmp_path / "pairs", "--aligner", "mock")
    page.get_by_text("king", exact=True).focus()
    assert page.locator(".chosen").all_inner_texts() == ["king", "roi"]
    assert (
        page.get_by_text("New", exact=True).bounding_box()["x"] < page.get_by_text("York").bounding_box()["x"]
    )
    page.get_by_text("7", exact=True).first.tap()
    expect(page.locator("#pair-2 .detail")).to_contain_text("7 ↔ 7 0.")
    expect(page.locator("#pair-2 .detail")).to_be_in_viewport()


def test_any_pair_is_reached_at_once(show, tmp_path):
    (tmp_path / "pairs").write_text(
        "".join(f"king n{number} ||| roi n{number}\n" for number in range(1, 2101))
    )
    page = show("align", "--pairs", tmp_path / "pairs", "--aligner", "mock")
    assert "only the first 2,000 of 2,100" in page.inner_text("main")
    page.get_by_label("Search").fill("n1234")
    assert page.locator(".pair small").all_inner_texts() == ["Pair 1234"]
    page.get_by_label("Go to pair").fill("1500")
    assert "n1500" in page.locator(".pair").first.inner_text()
    page.goto(f"{page.url.partition('#')[0]}#pair-700")
    expect(page.locator(".pair").first).to_contain_text("n700")


def test_a_search_finds_what_was_cut_into_words(show, tmp_path):
    (tmp_path / "pairs").write_text("特朗普来了 ||| l’Assemblée\n国王 ||| le roi\n", encoding="utf-8")
    page = show("align", "--pairs", tmp_path / "pairs")
    for typed in ("特朗普", "l'Assemblée"):
        page.get_by_label("Search").fill(typed)
        assert page.locator(".pair small").all_inner_texts() == ["Pair 1"]


def test_several_sets_of_pairs_share_one_scale(show, tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    cli("train", "--text", f"{SAMPLE}:en", "--vocab-size", 300, "--out", tmp_path / "small")
    page = show("stats", tmp_path / "t", tmp_path / "small", "--pairs", f"{SAMPLE}:en,fr", f"{SAMPLE}:en,de")
    assert page.locator(".columns th:first-child").all_inner_texts() == [
        "en",
        "fr",
        "de (the costliest, by its best tokenizer)",
    ]
    assert page.locator("td").get_by_text("best").count() == 3


def test_unigram_shows_the_pieces_of_the_text(show):
    page = show("explain", "--algorithm", "unigram", "low lower lowest")
    assert set("".join(page.locator("td .token").all_text_contents())) <= set("▁ lowerst")


def test_steps_run_right_to_left(show):
    page = show("explain", "--algorithm", "classic-bpe", "שלום שלום עולם")
    first, second, *_, end = page.locator(".word").first.locator(".token").all()
    assert (
        first.bounding_box()["x"] > second.bounding_box()["x"]
        and end.locator("[dir=ltr]").inner_text() == "</w>"
    )
    page.keyboard.press("ArrowRight")


def test_steps_show_the_text_beside_its_bytes(show):
    page = show("explain", "我们 我们 我们的")
    for _ in range(5):
        page.keyboard.press("ArrowRight")
    assert "我们\næĪĳä»¬" in page.locator(".coded").all_inner_texts()


@pytest.mark.parametrize("algorithm", [["cobpe"], ["regex", "--pattern", r"\w+"]])
def test_every_algorithm_shows_its_encoding_in_rows(show, algorithm):
    page = show("explain", "--algorithm", *algorithm, "The cat in the hat.", "--encode", "the cat")
    assert page.locator("section", has_text="Encoding").locator("td .token").count() > 0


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
    page.locator(".history button").last.click()
    assert page.locator("[aria-pressed=true] .token").all_inner_texts() == ["t", "h"]
    expect(page.locator(".tree").first).to_be_in_viewport()


def test_the_address_holds_the_place_and_a_search_is_forgiving(show, tok, tmp_path):
    tok.save_pretrained(tmp_path / "t")
    page = show("inspect", tmp_path / "t")
    for typed in ("king ", "KING", "e\u0301cole", "l'eau"):
        page.get_by_label("Word").fill(typed)
        status = page.get_by_role("status").inner_text()
        assert not status.endswith(" 0 found") and ("'" in typed or "not one token" not in status), status
    page.get_by_label("Word").fill("king")
    page.get_by_label("Language").select_option(index=1)
    before = page.inner_text("main")
    page.reload()
    assert page.get_by_label("Word").input_value() == "king" and page.inner_text("main") == before

    page = show("explain", "low lower lowest")
    page.keyboard.press("ArrowRight")
    page.reload()
    assert "Step 1 of" in page.inner_text("main") and page.get_by_label("Step").input_value() == "1"
    assert page.evaluate(
        "getComputedStyle(document.querySelector('.token.chosen')).color == getComputedStyle(document.body).color"
    )


def test_an_adaptation_is_searched_in_both_directions(show, tmp_path):
    (tmp_path / "words.tsv").write_text(f"en\tfr\n{HOSTILE}\tzzqy\n")
    model = ["sentence-transformers/all-MiniLM-L6-v2", "--no-eval", "--glossary", tmp_path / "words.tsv"]
    cli("adapt", *model, "--pairs", f"{SAMPLE}:en,fr", "--out", tmp_path / "model")
    page = show("inspect", tmp_path / "model")
    for typed, expected in (("horse", "cheval"), ("cheval", "horse"), (HOSTILE, HOSTILE)):
        page.get_by_role("searchbox").fill(typed)
        assert expected in page.locator("section").nth(1).inner_text()
