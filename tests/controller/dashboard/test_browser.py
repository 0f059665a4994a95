"""Every view in headless Chromium. Each page also fails on a console error or outside request."""

import math
import re
from contextlib import closing

import pytest
from browsing import LAPTOP, TABLET, chromium, dashboard, show, watched_page
from trial_logs import FORMULA, MARKUP, LogMaker, simulated_ticks

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(browser, mixed_log):
    with dashboard(mixed_log) as (url, _):
        yield url


@pytest.fixture
def page(browser, url):
    with watched_page(browser, url) as page:
        yield page


def plotted(page, selector, expression):
    return page.locator(selector).evaluate(f"plot => plot.{expression}")


def column(page, number):
    return page.locator(f"#trials tbody td:nth-child({number})")


def test_every_view_fits_the_window_and_keeps_text_as_text(page, url):
    for view in ("live", "compare", "trials", "trial/10", "trial/11"):
        show(page, url, view)
        expect(page.locator("main > section:visible")).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        for size in (TABLET, LAPTOP):
            page.set_viewport_size(size)
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.title() == "trials.db · swingup"


def test_compare_shows_tables_bars_and_drift_and_leads_to_a_trial(page, url):
    show(page, url, "compare")
    expect(page.locator("#compare .badge")).to_have_text(["Physical rig", "Virtual rig"])
    cells = page.locator("#compare-virtual tbody tr").first.locator("td").all_inner_texts()
    assert cells[:4] == ["classical", "100%", "44–100%", "3 of 3"]
    assert plotted(page, "#compare-virtual div.bars", "data[0].x") == [100, 0]
    assert page.locator("#compare-physical .legendtext").last.text_content().endswith("<b>bold</b>")

    page.select_option("[name=source]", "virtual")
    expect(page.locator("#compare .badge")).to_have_text(["Virtual rig"])
    page.get_by_label("Time axis").select_option("clock")
    assert plotted(page, ".drift", "layout.xaxis.type") == "date"
    page.get_by_label("Time axis").select_option(label="By trial")
    page.locator(".drift .subplot.xy2 .point").nth(1).click(force=True, delay=150)
    expect(page.locator("#trial-title h1")).to_have_text("Trial 3 · classical")


def test_the_list_sorts_filters_downloads_and_leads_to_a_trial(page, url):
    show(page, url, "trials")
    expect(column(page, 1)).to_have_text([f"#{n}" for n in range(12, 0, -1)])
    page.get_by_role("button", name="Reward").click()
    rewards = [int(text) for text in column(page, 6).all_inner_texts()]
    assert rewards == sorted(rewards)
    page.get_by_role("button", name="Reward").click()
    assert [int(text) for text in column(page, 6).all_inner_texts()] == rewards[::-1]

    page.select_option("[name=outcome]", "failure")
    expect(column(page, 1)).to_have_count(4)
    page.click("#downloads summary")
    with page.expect_download() as download:
        page.get_by_text("Ticks of physical trials").click()
    assert download.value.suggested_filename == "ticks-physical.csv"
    assert len(download.value.path().read_text().splitlines()) == 1 + 1000

    page.select_option("[name=outcome]", "")
    page.fill("[name=search]", "neared")
    expect(column(page, 1)).to_have_text(["#7"])
    column(page, 3).click()
    expect(page.locator("#trial-story")).to_contain_text("the cart neared the track's end")
    page.locator("#trial-events button").click()
    expect(page.locator("#trial-readout")).to_contain_text("1.49 s")


def test_a_replay_scrubs_plays_and_links_its_plots(page, url):
    show(page, url, "trial/1")
    tick = next(tick for tick in simulated_ticks() if 1.2 < tick.angle_rad < 1.9)
    page.fill("#scrubber", str(tick.tick))
    degrees = float(page.locator("#trial-readout dd").nth(1).inner_text().removesuffix("°"))
    assert degrees == pytest.approx(math.degrees(tick.angle_rad), abs=0.06)
    pole, cart = (page.locator(f"#trial .{part}").bounding_box() for part in ("pole", "cart"))
    assert pole["x"] + pole["width"] < cart["x"] + cart["width"], "counter-clockwise is to the left"

    assert {"Measured", "Simulator"} <= set(plotted(page, "#trial-plot", "data.map(t => t.name)"))
    assert plotted(page, "#latency-plot", "calcdata[0].reduce((n, bin) => n + bin.s, 0)") == 1000

    area = page.locator("#trial-plot .nsewdrag").first.bounding_box()
    middle_x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    page.mouse.click(middle_x, y, delay=150)
    expect(page.locator("#trial-readout dd").first).to_contain_text("5.0")
    assert page.locator("#cursor").bounding_box()["x"] == pytest.approx(middle_x, abs=3)

    page.fill("#scrubber", "970")
    page.click("#play")
    expect(page.locator("#scrubber")).to_have_value("999")
    expect(page.locator("#play")).to_have_text("Play")
    page.get_by_text("Next →").click()
    expect(page.locator("#trial-findings")).to_contain_text("does not move like")


def test_live_follows_a_run_that_starts_after_the_page_opened(browser, tmp_path):
    path, ticks = tmp_path / "my trials.db", simulated_ticks()
    with dashboard(path) as (url, server), watched_page(browser, url) as page:
        page.goto(url)
        expect(page.locator("#welcome")).to_contain_text(f"--policy classical --log '{path}'")
        expect(page.locator("#welcome")).to_be_visible()
        with closing(LogMaker(path)) as log:
            log.add_policy("classical", log.sha256, log.rig_toml, b"")
            log.campaign("first light")
            expect(page.locator("#live-campaign")).to_contain_text("first light")
            expect(page.locator("#live-plot")).to_contain_text("against the 10 ms budget")
            log.begin()
            for start in (0, 100):
                log.add_ticks(ticks[start : start + 100])
                wait_while_writing(log, page, f"{start / 100 + 0.99:.2f} s")
            log.add_ticks([ticks[200]._replace(latency_s=0.012)])
            wait_while_writing(log, page, "12.00 ms")
            expect(page.locator("#live-readout .bad")).to_be_visible()
            log.end(ticks[:201], "fault", "the board fell silent")
            log.finish("fault", "the board fell silent")
        expect(page.locator("#safety")).to_contain_text("Stopped by a faultThe board fell silent.")
        page.wait_for_function("() => document.querySelector('#live-plot').data[1].x.length == 201")

        expect(page.locator("#live-plot .subplot.xy2 .js-line")).to_have_attribute(
            "d", re.compile("L")
        )

        server.terminate()
        expect(page.locator("#problem")).to_contain_text("The dashboard has stopped")
        expect(page.locator("#safety")).to_be_hidden()
        page.goto("about:blank")
        page.errors[:] = [error for error in page.errors if "net::ERR_" not in error]


def wait_while_writing(log, page, text):
    """Keep the campaign alive, as a run does, until the page shows `text` and is armed."""
    for _ in range(600):
        log.set_state()
        log.commit()
        shown = page.inner_text("#live")
        if text in shown and "Armed" in shown:
            return
        page.wait_for_timeout(100)
    pytest.fail(f"the page never showed {text}")


def test_the_report_works_with_no_server(browser, command, mixed_log, tmp_path):
    assert command("controller.dashboard", "--log", mixed_log, "--report", "r.html").returncode == 0
    url = (tmp_path / "r.html").as_uri()
    with watched_page(browser, url) as page:
        page.goto(url)
        expect(page.locator("#compare .badge")).to_have_text(["Physical rig", "Virtual rig"])
        page.click("nav >> text=Trials")
        page.get_by_role("link", name="#10").click()
        expect(page.locator("#trial-title")).to_contain_text(FORMULA + MARKUP)
        page.fill("#scrubber", "500")
        expect(page.locator("#trial-readout")).to_contain_text("5.00 s")
        assert page.locator("main img, main b, main a[download]").count() == 0


def test_a_real_run_shows_with_its_note_and_a_long_list_turns_pages(browser, command, tmp_path):
    options = ("--policy", "classical", "--trials", 1, "--engine", "analytic", "--lock-step")
    assert command("controller.run", *options, "--note", "first try").returncode == 0
    with closing(LogMaker(tmp_path / "trials.db")) as log:
        log.campaign()
        for _ in range(50):
            log.trial(())
    with dashboard(tmp_path / "trials.db") as (url, _), watched_page(browser, url) as page:
        show(page, url, "trials")
        expect(page.locator("#trials-count")).to_have_text("1–50 of 51 trials")
        page.click("#page-on")
        expect(column(page, 10)).to_have_text(["first try"])
        column(page, 3).click()
        expect(page.locator("#trial-title .badge")).to_have_text(["Success", "Virtual rig"])
        expect(page.locator("#latency-summary")).to_contain_text("lock step")
        expect(page.locator("#trial-findings li")).to_have_count(0)
