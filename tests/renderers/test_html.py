"""The page in a real browser."""

import polars as pl
import pytest
from support.documents import MARKUP_LABELS, build_item_runs, run_program
from support.simulate import build_step_study

import robotally
from robotally.document.formatting import format_rows

PHONE, DESKTOP = 360, 1200
# Text that leaves its chart, charts that drew nothing, and a page that scrolls sideways.
FIND_LAYOUT_FAULTS = """() => {
  const faults = [];
  for (const chart of document.querySelectorAll(".chart")) {
    const addFault = (text) => faults.push(`${chart.dataset.panels} ${text}`);
    const box = chart.querySelector("svg").getBoundingClientRect();
    if (box.width < chart.clientWidth - 20) addFault("is narrow");
    if (!chart.querySelector(".role-mark > *")) addFault("is empty");
    for (const text of chart.querySelectorAll("text:not([opacity='0'])")) {
      const { left, right, top, bottom, width } = text.getBoundingClientRect();
      const over = [box.left - left, right - box.right, box.top - top, bottom - box.bottom];
      if (width && Math.max(...over) > 1) addFault(`clips ${text.textContent}`);
      if (/NaN|undefined|null(?!_)/.test(text.textContent)) addFault(`says ${text.textContent}`);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
  return faults;
}"""


@pytest.fixture
def open_result(browser, tmp_path):
    """Open a result's page. Any message, dialog or request fails the test."""
    context, unexpected_events, path = (
        browser.new_context(offline=True, has_touch=True),
        [],
        tmp_path / "report.html",
    )
    context.set_default_timeout(90_000)

    def open_page(result, width=DESKTOP):
        result.save(path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        for event_name in ("console", "pageerror", "dialog"):
            page.on(event_name, lambda event: unexpected_events.append(str(event)))
        page.on(
            "request",
            lambda request: request.url == path.as_uri() or unexpected_events.append(request.url),
        )
        page.goto(path.as_uri())
        return wait_until_drawn(page)

    yield open_page
    context.close()
    assert unexpected_events == []


def wait_until_drawn(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def get_visible_rows(table):
    texts = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return table.locator("tbody tr:visible").evaluate_all(texts)


def test_tables_sort_and_filter(open_result, item_report):
    page = open_result(item_report)
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    table = page.locator("#throughput details", has_text="By class")
    table.locator("summary").click()
    classes = item_report["throughput.classes"]
    for descending in (True, False):
        table.get_by_role("button", name="MTBF/A").click()
        # No failure is the longest time between failures.
        expected = classes["mtbf_s"].sort(descending=descending, nulls_last=not descending)
        actual = [row[-1].split()[0] for row in get_visible_rows(table)]
        assert actual == ["none" if value is None else f"{value:,.0f}" for value in expected]
    table.get_by_role("searchbox").fill("GROOT cups")
    assert [row[:2] for row in get_visible_rows(table)] == [["groot", "cups"]]


def test_policy_color_is_consistent(open_result, item_report):
    page = open_result(item_report)
    dots = page.locator("figure:not(#compare-differences) .mark-symbol path[aria-label^=groot]")
    fills = dots.evaluate_all("dots => dots.map(dot => getComputedStyle(dot).fill)")
    swatch = page.locator("td:text-is('groot') i").first.evaluate("i => getComputedStyle(i).color")
    assert len(fills) > 5
    assert {*fills} == {swatch}


def test_mix_calculator_agrees_with_weights(open_result):
    runs = build_item_runs(["act", "groot", "human", "idle"], ["cups", "spoons", "towels"])
    is_idle = pl.col("policy") == "idle"
    runs = runs.with_columns(
        items_moved=pl.when(is_idle, task="cups").then(0).otherwise("items_moved"),
        outcome=pl.when(is_idle, task="cups").then(pl.lit("failure")).otherwise("outcome"),
    )
    page = open_result(robotally.throughput(runs))
    for mix in [(7.5, 2, 1), (0, 5, 90), (0, 100, 0)]:
        for field, weight in zip(page.get_by_role("spinbutton").all(), mix, strict=True):
            field.fill(str(weight))
        weights = dict(zip(["cups", "spoons", "towels"], mix, strict=True))
        views = robotally.throughput(runs, weights=weights).document.sections[0].views
        expected = format_rows(next(view for view in views if view.title == "Your mix of items"))
        rates = [row[1].split()[0] for row in get_visible_rows(page.locator("#mix"))]
        assert rates == sorted(rates, key=lambda text: -float(text.replace("–", "0")))
        assert sorted(get_visible_rows(page.locator("#mix"))) == sorted(
            [*map(str, row)] for row in expected
        )


def test_choices_redraw_the_figure(open_result, step_report):
    page = open_result(step_report, PHONE)
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    figure = page.locator("#robustness-task_spreads")
    for name, value in [("Policy", "q"), ("Condition", "light"), ("Measure", "Duration (s)")]:
        figure.locator(f"select[name={name}]").select_option(value)
    wait_until_drawn(page)
    episodes = step_report["motion.episodes"].filter(
        policy="q", condition="light", outcome="success"
    )
    expected = episodes.group_by("task").agg(pl.median("duration_s"), pl.len()).drop("task").rows()
    tips = figure.locator(".mark-rule [aria-label^=Perturbed]").evaluate_all(
        "all => all.map(x => x.ariaLabel)"
    )
    assert sorted(tips) == sorted(f"Perturbed\nMedian: {m:.3f}\nEpisodes: {n}" for m, n in expected)
    assert "Duration (s)" in figure.locator("svg").text_content()


def test_labels_are_escaped_in_charts_and_tooltips(open_result, markup_report):
    page = open_result(markup_report, PHONE)
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    dots = page.locator("#throughput-classes .mark-symbol path")
    for label in [MARKUP_LABELS[0], MARKUP_LABELS[2], MARKUP_LABELS[4]]:
        names = dots.evaluate_all("all => all.map(x => x.ariaLabel)")
        dots.nth(
            next(i for i, n in enumerate(names) if n.startswith(f"{label} · {MARKUP_LABELS[5]}"))
        ).hover(force=True)
        tooltip = page.locator("#vg-tooltip-element.visible")
        assert tooltip.text_content().startswith(f"{label} · {MARKUP_LABELS[5]}\nUnits/hour: ")
    assert page.locator("img").count() == 0


def build_runs_without_placements():
    return build_item_runs("ab", "xy").with_columns(outcome=pl.lit("timeout"), items_moved=0)


def build_study_without_successes():
    return build_step_study(0, effects={"noise": 2.0}, episodes=3).with_columns(success=False)


@pytest.mark.parametrize(
    ("build_input", "expected_text"),
    [
        (lambda: build_item_runs("a", "x", runs=1), "One run gives no interval"),
        (build_runs_without_placements, "0.0 units/hour"),
        (build_study_without_successes, "succeeded in 0 of 18"),
        (lambda: build_step_study(0, tasks=1, episodes=3).drop("success"), "That needs outcomes"),
        (
            lambda: build_item_runs([f"policy {i}" for i in range(40)], "xy", runs=2),
            "30 of 40 rows",
        ),
    ],
    ids=["one run", "nothing moved", "no successes", "no labels", "many policies"],
)
def test_sparse_or_large_input_has_no_layout_faults(open_result, build_input, expected_text):
    page = open_result(robotally.report(build_input()), PHONE)
    assert expected_text in page.locator("main").text_content()
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []


def build_regression_study():
    """Noise makes one task slow, and one episode of that task slowest."""
    steps = build_step_study(0, policies="pq", effects={"noise": 1.0}, tasks=3, episodes=12)
    is_slow = pl.all_horizontal(
        pl.col("policy") == "q", pl.col("condition") == "noise", pl.col("task") == "task 1"
    )
    slowest = steps.filter(is_slow, "success")["episode"][0]
    factor = pl.when(is_slow).then(2 + (pl.col("episode") == slowest)).otherwise(1)
    is_kept = pl.int_range(pl.len()).over("policy", "condition", "task", "episode") * 3 < (
        factor * pl.len().over("policy", "condition", "task", "episode")
    )
    return robotally.report(steps.filter(is_kept)), str(slowest)


@pytest.mark.parametrize(
    ("device", "width"), [("mouse", DESKTOP), ("touch", PHONE), ("keyboard", DESKTOP)]
)
def test_three_actions_lead_from_a_cell_to_an_episode(open_result, device, width):
    result, slowest = build_regression_study()
    page = open_result(result, width)
    cells = page.locator("#robustness-shifts [role=button]")
    selections = cells.evaluate_all("all => all.map(x => JSON.parse(x.__data__.datum.selection))")
    index = [(s["policy"], s["metric"]) for s in selections].index(("q", "duration_s"))
    first_row = page.locator("dialog tbody button").first
    if device == "keyboard":
        cells.nth(index).focus()
    for target in (cells.nth(index), first_row, first_row):
        if device == "keyboard":
            page.keyboard.press("Enter")
        else:
            (target.tap if device == "touch" else target.click)(force=True)
    terms, values = (page.locator(f"dialog {tag}").all_text_contents() for tag in ("dt", "dd"))
    fields = dict(zip(terms, values, strict=True))
    assert [fields[name] for name in ("Policy", "Condition", "Task", "Episode")] == [
        "q", "noise", "task 1", slowest,
    ]  # fmt: skip


def test_tables_page_and_search_every_row(open_result):
    policies = [f"checkpoint {index}" for index in range(15)]
    result = robotally.throughput(
        build_item_runs(policies, [str(n / 200) for n in range(1, 91)], 2)
    )
    page = open_result(result)
    table = page.locator("details", has_text="By class")
    table.locator("summary").click()
    assert len(get_visible_rows(table)) == 100
    table.get_by_role("button", name="Next").click()
    assert get_visible_rows(table)[0][:2] == ["checkpoint 1", "0.055"]
    table.get_by_role("button", name="Class", exact=True).click()
    assert [row[1] for row in get_visible_rows(table)[::15][:3]] == ["0.005", "0.01", "0.015"]
    table.get_by_role("searchbox").fill("checkpoint 14 0.445")
    assert ["checkpoint 14", "0.445"] in [row[:2] for row in get_visible_rows(table)]


def test_first_phone_screen_has_leader_effect_and_chart(open_result, step_report):
    page = open_result(step_report, 390)
    findings = page.locator(".lead li").all_text_contents()
    assert findings[0].startswith(step_report.parts[0].findings[0])
    assert "noise" in findings[1]
    box = page.locator(".lead svg").bounding_box()
    assert box["y"] + box["height"] <= 800


def test_tap_shows_tooltip_of_a_mark_without_selection(open_result, item_report):
    page = open_result(item_report, PHONE)
    page.locator("#success-outcomes .mark-rect path").first.dispatch_event("click")
    assert "Share" in page.locator("#vg-tooltip-element.visible").text_content()


def test_printed_table_repeats_its_headings(open_result, tmp_path):
    runs = pl.DataFrame({"policy": [f"p{index:03}" for index in range(150)], "success": True})
    open_result(robotally.success(runs)).pdf(path=tmp_path / "page.pdf")
    pages = run_program("pdftotext", "-layout", tmp_path / "page.pdf", "-").split("\f")
    table_pages = [text for text in pages if "1/1" in text]
    assert len(table_pages) > 2
    assert all("Successes" in text for text in table_pages)
    assert sum(text.count("1/1") for text in table_pages) == 150
