"""The report, in a real browser where one is installed."""

import base64
import re
import shlex
import shutil

import pandas as pd
import pytest

from eigenlens import analyze
from eigenlens.io.opening import EXAMPLES

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
MARKUP = "</script><img src=x onerror=a()>"
WINE = pd.read_csv(EXAMPLES / "wine.csv").rename(columns={"flavanoids": MARKUP, "proline": "$x$ 温度"})
WINE = WINE.assign(
    cultivar=WINE["cultivar"].replace("class_0", "<b>bold</b>"), name=[f"<i>w{i}</i>" for i in range(178)]
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "wine.html"
    analyze(WINE, 3, rotate="varimax").report(path)
    return path


@pytest.fixture
def page(report):
    if BROWSER is None:
        pytest.skip("no Chromium on the PATH, so the report is not tried in a browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=[*QUIET, "--enable-unsafe-swiftshader"])
        page, errors, requests = browser.new_page(), [], []
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        yield page
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [report.as_uri()]


def test_names_stay_text(page):
    assert MARKUP in page.inner_text("#findings")
    assert "<b>bold</b>" in page.text_content("#view .legend")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7


def test_the_interactive_view(page):
    point = page.locator("#view .scatterlayer .point").nth(14)
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert "<i>w14</i>" in page.locator("#view .hovertext").text_content()
    page.select_option("#y", label="PC3 (11.1%)")
    assert page.text_content("#view .ytitle") == "PC3 (11.1%)"
    page.select_option("#colour", label="None")
    assert page.locator("#view .legend").count() == 0

    page.select_option("#z", "1")
    # The drag turns the camera by about a quarter, which brings its x back to where it began.
    eye = "document.getElementById('view')._fullLayout.scene._scene.getCamera().eye.y"
    before, box = page.evaluate(eye), page.locator("#view canvas").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 450, box["y"] + box["height"] / 2, steps=5)
    page.mouse.up()
    page.wait_for_function(f"() => Math.abs({eye} - {before}) > 0.05")


def test_phones_and_paper(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    page.emulate_media(media="print")
    assert not page.is_visible("#explore")


def test_plots_keep_names_as_text(report):
    images = [
        base64.b64decode(found).decode()
        for found in re.findall(r'<figure><img src="data:image/svg\+xml;base64,([^"]+)"', report.read_text("utf-8"))
    ]
    assert any("$x$ 温度</text>" in image for image in images)


def test_the_methods_give_a_command_that_reproduces_it(cli, tmp_path, streamed):
    import html

    pd.read_csv(EXAMPLES / "airquality.csv").to_csv("air data.csv", sep=";", index=False)
    options = ["-k", "3", "--no-standardize", "--label", "Month", "--na", "-999", "--json"]
    first = cli("fit", tmp_path / "air data.csv", *options, "--report", "r.html")[1]
    text = (tmp_path / "r.html").read_text("utf-8")
    command = shlex.split(html.unescape(re.search('<pre id="command">(.*?)</pre>', text)[1]))
    assert cli(*command[1:], "--json")[1] == first
    assert "44 missing cells" in text
    assert str(tmp_path) not in text


def test_the_notebook_view_escapes_names():
    view = analyze(WINE)._repr_html_()
    assert "&lt;/script&gt;" in view
    assert "<img" not in view
