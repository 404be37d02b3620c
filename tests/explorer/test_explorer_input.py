"""Input makes only the findings that were meant, and panels report only what is true."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

import sepset
from sepset import BayesianNetwork, Node
from tests.explorer.locators import (
    expect_beliefs,
    expect_findings,
    get_centre,
    get_state,
    open_tab,
    select_node,
)

BURGLARY, MEASUREMENTS = sepset.example("burglary"), sepset.example("measurements")
ROWS = [[0.9, 0.1], [0.2, 0.8]]


def test_tab_goes_from_one_number_field_to_the_next(open_explorer):
    page = open_explorer(MEASUREMENTS)
    select_node(page, "Mu")
    page.get_by_label("Value of X[0]").click()
    page.keyboard.type("1.8")
    page.keyboard.press("Tab")
    page.keyboard.type("2.1\n")
    expect_findings(page, "X[0]= 1.8", "X[1]= 2.1")


def test_delete_retracts_the_variable_whose_state_was_clicked(open_explorer):
    page = open_explorer(BURGLARY.given(MaryCalls="yes"))
    select_node(page, "MaryCalls")
    get_state(page, "JohnCalls", "yes").click()
    expect_findings(page, "MaryCalls= yes", "JohnCalls= yes")
    page.keyboard.press("Delete")
    expect_findings(page, "MaryCalls= yes")


def test_double_click_on_a_thumbnail_observes_nothing(open_explorer):
    chain = [Node(f"N{i}", ["on", "off"], [f"N{i - 1}"], ROWS) for i in range(1, 31)]
    page = open_explorer(BayesianNetwork([Node("N0", ["on", "off"], table=[0.5, 0.5]), *chain]))
    x, y = get_centre(page.locator("#stage"))
    page.mouse.click(x, y - 16)
    expect(page.locator(".node.selected")).to_contain_text("N15")
    page.mouse.move(*get_centre(get_state(page, "N16", "on")))  # as if the zoom had put it there
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    get_state(page, "N14", "off").click()
    expect_findings(page, "N14= off")


def test_first_click_after_typing_is_not_lost(open_explorer):
    page = open_explorer(MEASUREMENTS.given({"X[0]": 1.0}))
    page.get_by_label("Value of X[1]").fill("2")
    page.get_by_text("Retract all").click(delay=150)
    expect_findings(page)
    expect(page.get_by_label("Value of X[1]")).to_have_value("")


def test_escape_cancels_a_field(open_explorer):
    page = open_explorer(MEASUREMENTS.given({"X[0]": 1.5}))
    field = page.get_by_label("Value of X[0]")
    field.fill("7")
    field.press("Escape")
    expect(field).to_have_value("1.5")
    field.blur()
    expect_findings(page, "X[0]= 1.5")


def test_changes_counts_gaussians(open_explorer):
    page = open_explorer(MEASUREMENTS.given(Mu=MEASUREMENTS["Mu"].states[0]))
    expect(page.get_by_role("tabpanel")).to_contain_text("5 variables moved")
    expect(page.locator("#panel li")).to_have_count(5)


def test_changes_lists_a_rare_state_that_rose_many_times(open_explorer):
    disease = Node("Disease", ["yes", "no"], table=[1e-5, 1 - 1e-5])
    sign = Node("Sign", ["yes", "no"], ["Disease"], [[0.99, 0.01], [0.03, 0.97]])
    unrelated = Node("Unrelated", ["yes", "no"], table=[0.3, 0.7])
    page = open_explorer(BayesianNetwork([disease, sign, unrelated]).given(Sign="yes"))
    expect(page.get_by_role("tabpanel")).to_contain_text("1 variable moved")
    expect(page.locator("#panel li")).to_have_text("Diseaseyes×330.001 → 0.03%")


def test_no_panel_shows_an_earlier_answer_under_impossible_findings(open_explorer):
    page = open_explorer(sepset.example("asia"), "#tab=likeliest&target=bronc&is.lung=yes")
    panel = page.get_by_role("tabpanel")
    expect(panel).to_contain_text("Probability, given the findings")
    get_state(page, "either", "no").click()
    expect(panel).to_contain_text("No answer")
    expect(page.locator(".state.mpe")).to_have_count(0)
    for title in ("Changes", "Diagnose"):
        expect(open_tab(page, title)).to_contain_text("No answer")
    expect(open_tab(page, "Node").locator("form td.numeric").first).to_have_text("–")


def test_next_tests_follow_the_state_of_the_headline(open_explorer):
    case = BURGLARY.given(JohnCalls="yes")
    page = open_explorer(case, "#tab=diagnose&target=Burglary&is.JohnCalls=yes")
    outcome = page.get_by_title("Observe MaryCalls = yes")
    expect(page.locator(".verdict")).to_contain_text("yes: from")
    expect(outcome).to_contain_text("→ yes 28.4%")
    page.get_by_label("State to follow").select_option("no")
    expect(page.locator(".verdict")).to_contain_text("no: from")
    expect(outcome).to_contain_text("→ no 71.6%")


def test_worked_steps_show_every_state_of_the_target(open_explorer):
    states = [f"fault{index}" for index in range(63)]
    fault = Node("Fault", states, table=[1 / 63] * 63)
    sign = Node("Sign", ["yes", "no"], ["Fault"], [ROWS[1]] * 62 + [ROWS[0]])
    other = Node("Other", ["yes", "no"], ["Sign"], ROWS)
    page = open_explorer(
        BayesianNetwork([fault, sign, other]), "#tab=diagnose&target=Fault&is.Other=yes"
    )
    page.get_by_role("button", name="Worked steps").click()
    steps = page.frame_locator("iframe").locator("body")
    expect(steps.locator("table").last).to_contain_text("fault62")
    expect(steps).to_contain_text("Rows per table")
    expect(steps).not_to_contain_text("--rows")
    page.get_by_label("Rows per table").select_option("250")
    expect(steps).to_contain_text("fault62")
    expect(steps).not_to_contain_text("more row")


def test_open_tab_recovers_after_a_restart_and_an_old_url_keeps_the_new_key(
    open_explorer, explorers, browser_context
):
    page = open_explorer(BURGLARY)
    old_url = explorers[0].url
    explorers[0].close()
    with sepset.options(compiled=False):
        port = urlsplit(old_url).port
        explorers.append(sepset.explore(BURGLARY, port=port, browser=False, block=False))
    get_state(page, "JohnCalls", "yes").click()
    expect(page.get_by_role("alert")).to_contain_text("open the URL that sepset printed")
    with browser_context.new_page() as second_tab:
        second_tab.goto(explorers[1].url)
        expect_beliefs(page, "Burglary", "1.6", "98.4")
        second_tab.goto(old_url)
        expect_beliefs(second_tab, "Burglary", "0.10", "99.9")
    get_state(page, "MaryCalls", "yes").click()
    expect_beliefs(page, "Burglary", "28.4", "71.6")


def test_history_calls_are_within_the_limit_of_safari(open_explorer):
    page = open_explorer(BURGLARY)
    call_count = page.evaluate("""() => {
        let count = 0;
        for (const method of ["pushState", "replaceState"]) {
            const original = history[method].bind(history);
            history[method] = (...parameters) => (count++, original(...parameters));
        }
        const titles = document.querySelectorAll(".node .title");
        for (let index = 0; index < 150; index++) titles[index % 5].click();
        document.querySelector("[aria-label=Alarm] .state").click();
        return count;
    }""")
    assert call_count <= 25
    page.wait_for_url("**is.Alarm=yes")
    assert "-webkit-user-select: none" in page.evaluate("fetch('layout.css').then((r) => r.text())")
