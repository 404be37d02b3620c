"""The explorer's latency from a click or a table edit to repainted beliefs, less the library's."""

import functools
import shutil
import statistics

import numpy as np

import sepset
from benchmarks.harness import format_duration, measure_min_time, print_header, print_row

ACTION_COUNT = 10
# The zoom keys to type before each action. When zoomed far out, nodes are drawn without detail.
VIEWS = {"close": "", "many nodes": "--", "whole": "0"}
# Chromium's own counters of main-thread CPU time, which a busy machine hardly affects.
COUNTERS = {
    "script": "ScriptDuration",
    "style": "RecalcStyleDuration",
    "layout": "LayoutDuration",
    "all tasks": "TaskDuration",
}

# The event's own time stamp is the start. The status leaves "busy" within the frame that draws the
# result, and the frame after that cannot begin until this one is painted.
TIMER_SCRIPT = """() => {
    window.elapsed = new Promise((resolve) => {
        let start, wasBusy = false;
        const startTimer = (event) => (start ??= event.timeStamp);
        for (const type of ["click", "keydown"]) {
            addEventListener(type, startTimer, { capture: true, once: true });
        }
        new MutationObserver((_, observer) => {
            const isBusy = document.body.dataset.status === "busy";
            wasBusy ||= isBusy;
            if (isBusy || !wasBusy) return;
            observer.disconnect();
            requestAnimationFrame(() => resolve((performance.now() - start) / 1000));
        }).observe(document.body, { attributeFilter: ["data-status"] });
    });
}"""


def run_suite(config):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        print("\nThe explorer suite is skipped, because chromium is not on PATH.")
        return
    columns = ("to paint", "library", "added", "max added", *COUNTERS)
    print_header("Explorer", "network, action, view", *columns)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        for name, network in config.load_networks(config.selected_names or ("alarm", "munin")):
            for action, time_actions in {"click": time_clicks, "edit": time_edits}.items():
                for view, keys in VIEWS.items():
                    with (
                        sepset.explore(network, browser=False, block=False) as explorer,
                        browser.new_page(viewport={"width": 1440, "height": 900}) as page,
                    ):
                        page.goto(explorer.url)
                        page.wait_for_selector("[data-status=ready]", timeout=120_000)
                        rng = np.random.default_rng(config.seed)
                        names = rng.permutation(network.variables)[:ACTION_COUNT].tolist()
                        samples = [*time_actions(Stopwatch(page), explorer, names, keys)]
                    queries, totals, *counters = np.transpose(samples)
                    seconds = [*map(statistics.median, (totals, queries, totals - queries))]
                    seconds += [max(totals - queries), *map(statistics.median, counters)]
                    print_row(f"{name}, {action}, {view}", *map(format_duration, seconds))


class Stopwatch:
    def __init__(self, page):
        self.page, self._session = page, page.context.new_cdp_session(page)
        self._session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def measure_action(self, action):
        """The seconds from the action's event to the paint, followed by each of `COUNTERS`."""
        self.page.wait_for_timeout(300)  # for the pan and zoom to be painted
        self.page.evaluate(TIMER_SCRIPT)
        before = self._read_counters()
        action()
        total = self.page.evaluate("window.elapsed")
        counters = self._read_counters() - before
        self.page.wait_for_selector("[data-status=ready]")
        return total, *counters

    def _read_counters(self):
        metrics = self._session.send("Performance.getMetrics")["metrics"]
        values = {metric["name"]: metric["value"] for metric in metrics}
        return np.array([values[name] for name in COUNTERS.values()])


def time_clicks(stopwatch, explorer, names, keys):
    """Add findings one at a time, yielding the library's seconds and the page's."""
    page, case = stopwatch.page, explorer.network.given()
    for name in names:
        # Digit keys reach only the first nine states.
        state_index = int(case[name].array[:9].argmax())
        case = case.given({name: case.network[name].states[state_index]})
        page.keyboard.type(f"0/{name}\n{keys}")
        page.wait_for_timeout(100)
        button = page.locator(".node.selected .state").nth(state_index)
        if button.count():
            box = button.bounding_box()
            point = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            page.mouse.move(*point)
            action = functools.partial(page.mouse.click, *point)
        else:
            action = functools.partial(page.keyboard.press, str(state_index + 1))
        measured = stopwatch.measure_action(action)
        check_likelihood(page, case)
        yield measure_min_time(case.marginals, repeats=3), *measured


def time_edits(stopwatch, explorer, names, keys):
    """Under one finding, make the first row of one table after another uniform."""
    page, network = stopwatch.page, explorer.network
    leaf = next(name for name in network if not network.children(name))
    findings = {leaf: network[leaf].states[int(network.given()[leaf].array[:9].argmax())]}
    page.keyboard.type(f"/{leaf}\n{network[leaf].states.index(findings[leaf]) + 1}")
    page.get_by_role("button", name="Edit", exact=True).click()
    for name in names:
        if np.ptp(network[name].table.reshape(-1, len(network[name].states))[0]) == 0:
            continue  # the edit would change nothing, and so no repaint would stop the timer
        page.locator("#stage").focus()
        page.keyboard.type(f"0/{name}\n{keys}")
        page.locator("#grid-heading").get_by_text(name, exact=True).wait_for()
        # The row is refused, and so the beliefs stay, until its last cell is entered.
        *others, last = page.locator("#grid tbody tr").first.locator("input").all()
        state_count, table = len(others) + 1, network[name].table.copy()
        last.fill("2")
        for field in others:
            field.fill(f"1/{state_count}")
        last.fill(f"1/{state_count}")
        measured = stopwatch.measure_action(functools.partial(page.keyboard.press, "Enter"))
        table.reshape(-1, state_count)[0] = 1 / state_count

        def edit_and_query(network=network, name=name, table=table):
            return network.with_table(name, table).given(findings).marginals()

        network = network.with_table(name, table)
        np.testing.assert_allclose(explorer.network[name].table, network[name].table, rtol=1e-12)
        check_likelihood(page, network.given(findings))
        yield measure_min_time(edit_and_query, repeats=3), *measured


def check_likelihood(page, case):
    assert page.locator("#likelihood").text_content() == f"{case.likelihood():.4g}"
