"""The report in Chromium and Firefox, where they are installed, at the widths of a desktop and a phone."""

import base64
import io
import re
import shutil
from contextlib import contextmanager
from functools import partial
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from eigenlens import analyze
from eigenlens.io.opening import EXAMPLES

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=60_000)

QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
QUIET_FIREFOX = {
    "network.dns.disabled": True, "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False, "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False, "app.update.auto": False, "extensions.update.enabled": False,
}  # fmt: skip
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
A4 = {"width": round((210 - 20) / 25.4 * 96), "height": 1000}  # within the margins
ON_SCREEN = """([x, y]) => {
    view.scrollIntoView({block: "center"});
    const {left, top} = view.getBoundingClientRect(), {xaxis, yaxis} = view._fullLayout;
    return [left + xaxis._offset + xaxis.d2p(x), top + yaxis._offset + yaxis.d2p(y)].map(Math.round);
}"""
FITS = """width => document.documentElement.scrollWidth <= width
    && Math.abs(view._fullLayout.width - view.clientWidth) < 2
    && [...document.querySelectorAll("main :is(table, img, select, button)")]
        .every(each => each.getBoundingClientRect().right <= width)"""

MARKUP, FORMULA = "</script><img src=x onerror=a()>", '=HYPERLINK("x", "y")'
SUGAR, FIBRE = (f"Mean daily intake of {food} in grams per day" for food in ("sugar", "fibre"))
NAMES = {"flavanoids": MARKUP, "proline": "$x$ 温度", "alcohol": SUGAR, "hue": FIBRE, "ash": FORMULA}
NUMBERS = pd.read_csv(EXAMPLES / "wine.csv").drop(columns="cultivar").rename(columns=NAMES).astype(float)
NUMBERS.loc[30, "magnesium"], NUMBERS.loc[40, "malic_acid"] = np.nan, 15
WINE = NUMBERS.assign(
    cultivar=pd.read_csv(EXAMPLES / "wine.csv")["cultivar"].replace("class_0", "<b>bold</b>"),
    name=[f"<i>w{i}</i>" for i in range(178)],
    cellar=[f"cellar {i % 15}" for i in range(178)],
    price=np.where(np.arange(178) % 10, np.arange(178) + 0.5, np.nan),
)


@pytest.fixture(scope="module")
def wine():
    return analyze(WINE, 10, labels=["price"], exclude_rows=["<i>w7</i>"])


@pytest.fixture(scope="module")
def report(wine, tmp_path_factory):
    wine.report(path := tmp_path_factory.mktemp("report") / "wine.html")
    return path


@pytest.fixture(scope="module")
def many_rows(tmp_path_factory):
    values = np.random.default_rng(0).normal(size=(12_000, 3))
    values[11_950] = 30
    analyze(values).report(path := tmp_path_factory.mktemp("report") / "many.html")
    return path


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]} on the PATH")


@pytest.fixture(scope="module")
def chromium():
    program = installed("chromium", "chromium-browser", "google-chrome")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET_CHROMIUM, "--enable-unsafe-swiftshader"])


@contextmanager
def opened(browser, path, before="", **options):
    """The page must raise no error and make no request."""
    page, errors, requests = browser.new_page(**{"viewport": DESKTOP} | options), [], []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.add_init_script(before)
    page.goto(path.as_uri())
    if options.get("java_script_enabled", True):
        page.wait_for_selector("body.ready")
    yield page
    page.close()
    assert errors == []
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} <= {path.as_uri()}


@pytest.fixture(scope="module")
def shared_page(chromium, report):
    with opened(chromium, report) as page:
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.set_viewport_size(DESKTOP)
    shared_page.evaluate("""() => {
        const defaults = {across: "PC1", up: "PC2", depth: "None", colour: "cultivar"};
        for (const [id, start] of Object.entries(defaults)) {
            const menu = document.getElementById(id), option = [...menu.options].find(o => o.text.startsWith(start));
            if (!option.selected) option.selected = true, menu.onchange();
        }
        document.getElementById("reset").click();
    }""")
    return settled(shared_page)


def settled(page):
    page.wait_for_selector('#view[aria-busy="false"]')
    return page


def choose(page, menu, label):
    page.select_option(f"#{menu}", label=label)
    settled(page)


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    settled(page)


def on_screen(page, x, y):
    return page.evaluate(ON_SCREEN, [float(x), float(y)])


def drag(page, start, end):
    page.mouse.move(*map(round, start))
    page.mouse.down()
    page.mouse.move(*map(round, end), steps=4)
    page.mouse.up()


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def csv_of(page, within):
    return pd.read_csv(io.BytesIO(downloaded(page, within.get_by_role("button", name="CSV").first)), index_col=0)


def sheet(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True)).locator(".live")


def smallest_text(page):
    """In CSS pixels, of any figure as it is shown."""
    sizes = []
    for source, width in page.eval_on_selector_all("figure img", "all => all.map(each => [each.src, each.width])"):
        image = base64.b64decode(source.partition(",")[2]).decode()
        smallest = min(map(float, re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", image)))
        sizes.append(smallest * width / float(re.search(r'viewBox="0 0 ([\d.]+)', image)[1]))
    return min(sizes)


def test_names_are_whole_and_stay_text(page):
    assert MARKUP in page.inner_text("#findings")
    assert "<b>bold</b>" in page.inner_text("#legend")
    assert {SUGAR, FIBRE, MARKUP} <= set(sheet(page, "Loadings").locator("td.words").all_inner_texts())
    page.check("#arrows")
    expect(page.locator("#view .annotation-text", has_text="</script><img")).to_have_count(1)
    page.uncheck("#arrows")
    assert page.locator("main img").count() == page.locator("figure").count()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "-0.00 " not in re.sub(r"\s", " ", page.inner_text("main"))


def test_a_point_says_why_it_is_odd(page, wine):
    at = on_screen(page, *wine.scores.loc[40, ["PC1", "PC2"]])
    page.mouse.move(*at)
    expect(page.locator("#tip")).to_contain_text("<i>w40</i>")
    page.mouse.click(*at)
    expect(page.locator("#panel .caution")).to_contain_text("Responsible: malic_acid")
    acid = NUMBERS["malic_acid"]
    rest = acid.drop(40).mean()
    first = page.locator("#panel tbody tr").first.locator("td")
    expect(first).to_have_text(["malic_acid", "15", f"{rest:.4g}", f"{(15 - rest) / acid.std():.2f}"])


def test_a_search_finds_rows_variables_and_groups(page, wine):
    find(page, "W30<")
    assert f"1 cell estimated: magnesium as {wine.filled.loc[30, 'magnesium']:.4g}" in page.inner_text("#panel")
    find(page, "row 7")
    assert "because it is not fitted" in page.inner_text("#panel")
    assert f"(limit {wine.limits.q_new:.4g})" in page.inner_text("#panel")
    find(page, "fibre")
    assert page.inner_text("#legend").split("\n")[0] == FIBRE and "0.48" in page.inner_text("#legend")
    find(page, "class_2")
    assert page.inner_text("#panel h3") == "class_2: 48 rows"
    find(page, "no such thing")
    assert "Nothing in this file matches" in page.inner_text("#matches")
    page.fill("#search", "")


def test_a_region_says_what_sets_it_apart(page, wine):
    choose(page, "drag", "select a box")
    drag(page, on_screen(page, 1, 3), on_screen(page, 4, -0.1))
    expect(page.locator("#panel h3")).to_contain_text("Selection")
    rows = page.locator("#view").evaluate("view => view.data.slice(1).flatMap(trace => trace.rows)")
    x, y = wine.scores["PC1"], wine.scores["PC2"]
    assert set(x.index[x.between(1.05, 3.95) & y.between(-0.05, 2.95)]) <= set(rows) and x[rows].min() > 0.95
    values = wine.filled[NUMBERS.columns]
    expected = ((values.loc[rows].mean() - values.drop(rows).mean()) / values.std()).sort_values(key=abs)[::-1]
    expect(page.locator("#panel tbody td:first-child").first).to_have_text(expected.index[0])
    shown = page.locator("#panel table").first.locator("td:last-child").all_inner_texts()
    assert shown == [f"{value:z.2f}" for value in expected[:10]]


def test_any_column_colours_the_rows(page):
    choose(page, "colour", "cellar")
    colours = page.eval_on_selector_all("#legend button i", "keys => keys.map(key => key.style.background)")
    assert len(set(colours)) == 15
    choose(page, "colour", "price")
    assert re.fullmatch(r"price\s+1.5\s*177.5\s+missing\s+not fitted", page.inner_text("#legend"))
    choose(page, "colour", "name")
    assert "138 others" in page.inner_text("#legend")


def test_tables_sort_and_download(page, wine):
    loadings = sheet(page, "Loadings")
    loadings.get_by_role("button", name="PC10").click()
    found = csv_of(page, loadings)
    assert f"'{FORMULA}" in found.index and found["PC10"].is_monotonic_decreasing
    expected = wine.loadings.set_index("variable").rename({FORMULA: f"'{FORMULA}"})
    np.testing.assert_allclose(found, expected.loc[found.index, found.columns], atol=1e-8)
    rows = sheet(page, "Rows")
    rows.get_by_role("searchbox").fill("CELLAR 14")
    assert csv_of(page, rows)["Row"].tolist() == list(range(14, 178, 15))


def test_figures_download(page):
    for within in (page.locator("figure[data-name=scores]"), page.locator("#explorer")):
        assert "<b>bold</b>" in "".join(
            fromstring(downloaded(page, within.get_by_role("button", name="SVG"))).itertext()
        )
        image = imread(io.BytesIO(downloaded(page, within.get_by_role("button", name="PNG"))))
        assert image.shape[1] == 2400 and image[..., :3].std() > 0.02


def test_3d_has_its_axes_right_and_keeps_its_camera(page):
    page.select_option("#depth", index=3)
    titles = "view => ['x', 'y', 'z'].map(axis => view.layout.scene[axis + 'axis'].title.text.slice(0, 3))"
    view = settled(page).locator("#view")
    assert view.evaluate(titles) == ["PC1", "PC3", "PC2"]
    eye = "view => Object.values(view._fullLayout.scene._scene.getCamera().eye)"
    view.scroll_into_view_if_needed()
    before, box = view.evaluate(eye), view.bounding_box()
    drag(page, (box["x"] + 60, box["y"] + 60), (box["x"] + 200, box["y"] + 60))
    page.wait_for_function(f"() => Math.abs(({eye})(view)[0] - {before[0]}) > 0.5")
    choose(page, "colour", "price")
    assert abs(view.evaluate(eye)[0] - before[0]) > 0.5
    for across in range(250, 500, 5):  # until the pointer is over some row
        page.mouse.move(box["x"] + across, box["y"] + 240)
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        if page.is_visible("#tip"):
            break
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#panel h3")).to_contain_text("<i>w")


def test_nothing_is_cut_off_on_a_phone(page):
    page.set_viewport_size(PHONE)
    find(page, "w40<")
    page.wait_for_function(FITS, arg=PHONE["width"])
    assert smallest_text(page) >= 8
    view, legend = (page.locator(each).bounding_box() for each in ("#view", "#legend"))
    assert legend["y"] >= view["y"] + view["height"] and not page.locator(".modebar-btn").count()
    loadings = sheet(page, "Loadings")
    while (later := loadings.get_by_role("button", name="Later columns")).is_enabled():
        later.click()
    expect(loadings.locator("th").last).to_contain_text("PC10")


def test_a_swipe_scrolls_and_a_tap_selects(chromium, report, wine):
    with opened(chromium, report, viewport=PHONE, has_touch=True, is_mobile=True) as page:
        page.touchscreen.tap(*on_screen(page, *wine.scores.loc[40, ["PC1", "PC2"]]))
        expect(page.locator("#panel h3")).to_contain_text("w40")
        session = page.context.new_cdp_session(page)
        for depth in (0, 3):
            page.select_option("#depth", index=depth)
            settled(page).locator("#view").scroll_into_view_if_needed()
            before, start = page.evaluate("scrollY"), page.locator("#view").bounding_box()["y"] + 250
            for kind, moved in [("touchStart", 0), ("touchMove", 40), ("touchMove", 80), ("touchMove", 120)]:
                session.send(
                    "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": start - moved}]}
                )
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            page.wait_for_function(f"() => scrollY > {before + 50}")


def test_without_scripts_and_on_paper(chromium, report):
    with opened(chromium, report, java_script_enabled=False, viewport=A4) as page:
        assert "needs scripts" in page.inner_text("#explore") and not page.is_visible("#view")
        assert all(text in page.inner_text("main") for text in ("PC10", SUGAR, "Variables responsible", "Estimate"))
        page.emulate_media(media="print")
        assert not page.is_visible("#explore")
        assert smallest_text(page) * 72 / 96 >= 6
        assert page.evaluate("document.documentElement.scrollWidth") <= A4["width"]


@pytest.mark.parametrize("has_webgl", [True, False])
def test_many_rows(chromium, many_rows, has_webgl):
    without = "HTMLCanvasElement.prototype.getContext = () => null"
    with opened(chromium, many_rows, "" if has_webgl else without) as page:
        choose(page, "up", "Row")
        kind, count, last = page.evaluate("[view.data[0].type, view.data[0].y.length, view.data[0].y.at(-1)]")
        assert (kind, count == 12_000) == (("scattergl", True) if has_webgl else ("scatter", False)) and last >= 11_998
        assert page.is_visible("#webgl") == page.is_disabled("#depth") == (not has_webgl)
        page.get_by_role("button", name="Show the oddest row").click()
        assert page.inner_text("#panel h3") == "row 11950"


def test_firefox(report, wine, tmp_path):
    """Playwright drives only its own build of Firefox, so this one goes through Selenium."""
    webdriver = pytest.importorskip("selenium.webdriver")
    from selenium.webdriver.support.ui import WebDriverWait

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = installed("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    for name, value in (
        QUIET_FIREFOX | {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    ).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(installed("geckodriver"))) as firefox:
        until, element = WebDriverWait(firefox, 90, 0.1).until, partial(firefox.find_element, "css selector")
        firefox.get(report.as_uri())
        until(lambda _: element("body.ready"))
        for size, row in ((DESKTOP, 40), (PHONE, wine.scores["PC2"].idxmin())):
            firefox.browsing_context.set_viewport(context=firefox.current_window_handle, viewport=size)
            until(lambda _, width=size["width"]: firefox.execute_script(f"return ({FITS})({width})"))
            at = firefox.execute_script(
                f"return ({ON_SCREEN})(arguments[0])", wine.scores.loc[row, ["PC1", "PC2"]].tolist()
            )
            pointer = webdriver.ActionChains(firefox)
            pointer.w3c_actions.pointer_action.move_to_location(*at).pause(0.2).click()
            pointer.perform()
            until(lambda _, row=row: firefox.execute_script("return panel.innerText").startswith(f"<i>w{row}</i>"))
        element("#search").send_keys("class_2", webdriver.Keys.ENTER)
        assert element("#panel h3").text == "class_2: 48 rows"
        element("figure[data-name=scores] button:last-child").click()
        until(lambda _: [file.name for file in tmp_path.iterdir() if file.stat().st_size] == ["scores.png"])
        assert imread(tmp_path / "scores.png")[..., :3].std() > 0.02
