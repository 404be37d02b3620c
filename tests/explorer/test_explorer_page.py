"""End-to-end tests of the explorer's page in Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

import sepset
from sepset import BayesianNetwork, Factor, MarkovNetwork, Node
from sepset.explorer import handlers
from tests.explorer.locators import expect_beliefs, get_node, get_state, open_tab

BURGLARY, ASIA = sepset.example("burglary"), sepset.example("asia")


def test_observe_retract_and_undo(open_explorer):
    page = open_explorer(BURGLARY)
    expect_beliefs(page, "Burglary", "0.10", "99.9")
    get_state(page, "JohnCalls", "yes").click()
    get_state(page, "MaryCalls", "yes").click()
    expect_beliefs(page, "Burglary", "28.4", "71.6")
    expect(get_node(page, "Burglary").locator(".change")).to_have_text(["▲28", "▼28"])
    expect(get_state(page, "JohnCalls", "yes")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#likelihood")).to_have_text("0.002084")
    expect(page.locator("#panel li").first).to_have_text("Alarmyes▲760.25 → 76.1%")

    get_state(page, "MaryCalls", "yes").click()
    expect_beliefs(page, "Burglary", "1.6", "98.4")
    page.go_back()
    expect_beliefs(page, "Burglary", "28.4", "71.6")
    page.get_by_text("Retract all").click()
    expect_beliefs(page, "Burglary", "0.10", "99.9")


def test_impossible_evidence_shows_the_conflict_set_and_keeps_the_last_posterior(open_explorer):
    page = open_explorer(ASIA.given(smoke="yes", lung="yes"))
    expect_beliefs(page, "xray", "98.0", "2.0")
    get_state(page, "either", "no").click()
    alert = page.get_by_role("alert")
    expect(alert.locator(".chip")).to_have_text(["lung= yes×", "either= no×"])
    expect(page.locator(".node.conflicting")).to_have_count(2)
    expect(page.locator("#likelihood")).to_have_text("0")
    expect_beliefs(page, "xray", "98.0", "2.0")

    alert.get_by_label("Retract lung").click()
    expect(alert).to_be_hidden()
    expect_beliefs(page, "xray", "5.0", "95.0")


def test_unknown_variable_in_the_url_is_reported_and_can_be_retracted(open_explorer):
    page = open_explorer(BURGLARY, "#is.Alarn=yes&is.JohnCalls=yes&tab=nonsense&target=Nobody")
    expect(page.get_by_role("alert")).to_contain_text("'Alarn'")
    page.get_by_label("Retract Alarn").click()
    expect_beliefs(page, "Burglary", "1.6", "98.4")


def test_names_with_markup_are_escaped_and_survive_a_reload(open_explorer):
    script, image = "<script>alert(1)</script>", '<img src=x onerror="alert(1)">'
    states, rows = ["<script>", "__proto__", "a&b=c #d+%20"], [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]]
    leaves = ["__proto__", "is.a=b&c#d", "target"]
    network = BayesianNetwork(
        [
            Node(image, [script, "constructor"], table=[0.5, 0.5], label=script),
            *(Node(name, states, [image], rows) for name in leaves),
        ],
        name=script,
        description=image,
    )
    page = open_explorer(network)
    get_state(page, leaves[0], states[0]).click()
    expect_beliefs(page, image, "25.0", "75.0")
    for value in states[1:]:
        get_state(page, leaves[1], value).click(modifiers=["Shift"])
    expect_beliefs(page, image, "40.0", "60.0")
    get_node(page, leaves[2]).locator(".title").click()
    page.get_by_label("Likelihood of <script>").fill("0")
    page.get_by_label("Likelihood of __proto__").fill("5")
    page.get_by_text("Enter likelihoods").click()
    expect_beliefs(page, image, "45.5", "54.5")

    page.reload()
    expect_beliefs(page, image, "45.5", "54.5")
    expect(page.get_by_label("Likelihood of __proto__")).to_have_value("5")
    expect(get_node(page, leaves[0]).locator(".state .name")).to_have_text(states)
    expect(open_tab(page, "Likeliest")).to_contain_text(f"{image}constructor")
    get_node(page, image).locator(".title").click()
    page.get_by_text("Make target").click()
    page.get_by_role("button", name="Worked steps").click()
    steps = page.frame_locator("iframe")
    expect(steps.locator("h1")).to_contain_text(image)
    expect(steps.locator("script, img")).to_have_count(0)
    expect(page.locator("body script, main img, aside img")).to_have_count(0)


def test_token_is_removed_from_the_url_and_a_missing_token_is_reported(open_explorer):
    page = open_explorer(BURGLARY, "#is.JohnCalls=yes")
    assert page.url.endswith("/#tab=changes&is.JohnCalls=yes")
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("open the URL that sepset printed")
    expect(page.locator("body")).not_to_contain_text("Burglary")


def block_beliefs(monkeypatch):
    """Block the beliefs handler until the returned event is set."""
    release = threading.Event()
    monkeypatch.setitem(
        handlers.HANDLERS,
        "beliefs",
        lambda request: release.wait(30) and handlers.handle_beliefs(request),
    )
    return release


def test_click_before_the_first_response_keeps_the_url_findings(open_explorer, monkeypatch):
    release = block_beliefs(monkeypatch)
    page = open_explorer(BURGLARY, "#is.JohnCalls=yes", status="busy")
    get_state(page, "MaryCalls", "yes").click()
    release.set()
    expect_beliefs(page, "Burglary", "28.4", "71.6")


def test_posterior_is_shown_when_the_prior_exceeds_the_limits(open_explorer, monkeypatch):
    def reject_prior(request):
        if not request.get_case().evidence:
            raise sepset.TooLarge("the prior is too large")
        return handlers.handle_beliefs(request)

    monkeypatch.setitem(handlers.HANDLERS, "beliefs", reject_prior)
    page = open_explorer(BURGLARY)
    expect(page.get_by_role("alert")).to_contain_text("the prior is too large")
    get_state(page, "JohnCalls", "yes").click()
    expect_beliefs(page, "Burglary", "1.6", "98.4")
    expect(get_node(page, "Burglary").locator(".change")).to_have_text(["", ""])


def test_stale_response_does_not_replace_a_newer_one(open_explorer, monkeypatch):
    page = open_explorer(BURGLARY)
    release = block_beliefs(monkeypatch)
    with page.expect_request("**/beliefs"):
        get_state(page, "Alarm", "yes").click()
    get_state(page, "Alarm", "yes").click()  # the prior is cached, so this completes first
    expect(page.locator("body")).to_have_attribute("data-status", "ready")
    release.set()
    page.evaluate(  # drains the queue
        "import('./transport.js').then((file) => file.createHttpTransport().send('beliefs', {}))"
    )
    get_state(page, "Alarm", "no").hover()  # waits for frames
    expect_beliefs(page, "Alarm", "0.25", "99.7")
    assert "is.Alarm" not in page.url


def test_gaussian_accepts_a_numeric_finding(open_explorer):
    network = sepset.example("measurements")
    page = open_explorer(network)
    field = page.get_by_label("Value of X[0]")
    field.fill("1.7")
    field.press("Enter")
    case = network.given({"X[0]": 1.7})
    expect_beliefs(page, "Mu", *(f"{100 * value:.1f}" for value in case["Mu"].array))
    expect(get_node(page, "X[1]")).to_contain_text(
        f"{case['X[1]'].mean:.4g} ± {case['X[1]'].sd:.3g}"
    )
    field.fill("tall")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("needs a finite number")


def test_cpt_and_mpe_are_shown(open_explorer):
    case = BURGLARY.given(JohnCalls="yes", MaryCalls="yes")
    page = open_explorer(case)
    get_node(page, "Alarm").locator(".title").click()
    expect(page.locator(".parameter-table tr").nth(3).locator("td")).to_have_text(
        ["no", "yes", "0.29", "0.71"]
    )
    expect(open_tab(page, "Likeliest")).to_contain_text(f"{case.mpe().probability:.4g}")
    expect(page.locator(".state.mpe")).to_have_count(3)
    for name, value in case.mpe().items():
        expect(get_state(page, name, value)).to_contain_class("mpe")


def test_diagnose_panel_shows_impacts_next_tests_and_steps(open_explorer):
    case = ASIA.given(xray="yes", smoke="no")
    page = open_explorer(case)
    search = open_tab(page, "Diagnose").get_by_role("combobox")
    search.fill("lung can")
    search.press("Enter")
    without = case.without("xray")["lung"]["yes"]
    expect(page.locator("#reasons li", has_text="xray")).to_contain_text(
        f"{100 * without:.1f}% without"
    )
    best = sepset.next_test(case, "lung").to_dict()["tests"][0]["variable"]
    expect(page.locator("#tests .link").first).to_have_text(best)
    page.get_by_label("leaves only").check()
    expect(page.locator("#tests .link")).to_have_text(["dysp"])
    page.get_by_label("leaves only").uncheck()
    page.get_by_title(f"Observe {best} = yes").click()
    posterior = case.given({best: "yes"})["lung"]
    expect_beliefs(page, "lung", *(f"{100 * value:.1f}" for value in posterior.array))

    expect(page.locator("#reasons")).to_contain_text(best)
    page.get_by_role("button", name="Worked steps").click()
    page.get_by_label("Method").select_option("junction-tree")
    steps = page.frame_locator("iframe").locator("body")
    expect(steps).to_contain_text("by junction tree")
    expect(steps).to_contain_text(f"{posterior['yes']:.6g}")


def test_independence_panel_marks_given_variables_and_the_active_path(open_explorer):
    page = open_explorer(BURGLARY)
    panel = open_tab(page, "Independence")
    for name in ("Burglary", "Earthquake"):
        get_node(page, name).click()
    expect(panel.locator(".verdict")).to_have_text("Burglary and Earthquake are d-separated.")
    expect(get_node(page, "Alarm")).to_contain_text("blocks")
    expect(page.locator("#active-path")).to_be_hidden()
    get_node(page, "JohnCalls").click()
    expect(panel).to_contain_text("An open path: Burglary → Alarm ← Earthquake")
    expect(get_node(page, "JohnCalls")).to_contain_class("given")
    expect(page.locator("#active-path circle")).to_be_visible()
    expect(page.locator("#findings .chip")).to_have_count(0)


@pytest.mark.parametrize("finding", [{"yes": 4, "no": 1}, {"yes", "no"}], ids=["soft", "one-of"])
def test_independence_given_the_findings_includes_soft_findings(open_explorer, finding):
    page = open_explorer(BURGLARY.given(JohnCalls=finding))
    panel = open_tab(page, "Independence")
    for name in ("Burglary", "Earthquake"):
        get_node(page, name).locator(".title").click()
    dependent = "Burglary and Earthquake are not d-separated given a soft finding on JohnCalls."
    expect(panel.locator(".verdict")).to_have_text(dependent)
    expect(get_node(page, "JohnCalls")).to_contain_text("given, soft")
    panel.get_by_label("Remove JohnCalls").click()
    expect(panel.locator(".verdict")).to_have_text("Burglary and Earthquake are d-separated.")
    panel.get_by_text("Given the findings").click()
    page.reload()
    expect(panel.locator(".verdict")).to_have_text(dependent)


def test_least_fitting_finding_is_named_unless_all_tie(open_explorer):
    page = open_explorer(ASIA, "#tab=diagnose&target=bronc&is.lung=yes&is.xray=no")
    panel = page.get_by_role("tabpanel")
    expect(panel).to_contain_text("None fits worse than another.")
    for name in ("smoke", "dysp"):
        get_state(page, name, "yes").click()
    expect(panel.locator(".link-list", has_text="Fits least")).to_have_text("Fits least:xray")


def test_keyboard_searches_and_observes_in_thumbnail_mode(open_explorer):
    rows = [[0.9, 0.1], [0.2, 0.8]]
    tree = [Node(f"N{i}", ["on", "off"], [f"N{(i - 1) // 2}"], rows) for i in range(1, 127)]
    page = open_explorer(BayesianNetwork([Node("N0", ["on", "off"], table=[0.5, 0.5]), *tree]))
    expect(page.locator("#thumbnails")).to_be_visible()
    expect(page.locator(".node")).to_have_count(0)
    page.keyboard.type("/n40\n2")
    expect_beliefs(page, "N40", "0", "100")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".node.selected .percent")).to_have_text(["20.0", "80.0"])
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator("#findings .chip")).to_have_count(2)
    page.keyboard.press("Delete")
    expect(page.locator("#findings .chip")).to_have_text(["N40= off×"])
    page.keyboard.press("0")
    expect(page.locator(".node")).to_have_count(0)


def test_click_on_a_thumbnail_selects_it_without_observing(open_explorer):
    rows = [[0.9, 0.1], [0.2, 0.8]]
    chain = [Node(f"N{i}", ["on", "off"], [f"N{i - 1}"], rows) for i in range(1, 31)]
    page = open_explorer(BayesianNetwork([Node("N0", ["on", "off"], table=[0.5, 0.5]), *chain]))
    stage = page.locator("#stage").bounding_box()
    centre = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2 - 16
    page.mouse.click(*centre)
    expect(page.locator(".node.selected")).to_contain_text("N15")
    assert "is." not in page.url


def test_dragging_pans_without_observing_and_scrolling_zooms(open_explorer):
    page = open_explorer(BURGLARY)
    row = get_state(page, "Alarm", "yes")
    before = row.bounding_box()
    x, y = before["x"] + 10, before["y"] + 10
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 30, steps=3)
    page.mouse.up()
    row.hover()
    assert row.bounding_box()["x"] == pytest.approx(before["x"] + 60, abs=1)
    assert "is.Alarm" not in page.url
    page.mouse.wheel(0, 500)
    expect(page.locator("#world")).to_have_attribute("style", re.compile(r"scale\(0\."))


def test_markov_network_and_theme_switch(open_explorer):
    page = open_explorer(
        MarkovNetwork([Factor({"A": ["on", "off"], "B": ["on", "off"]}, [[3, 1], [1, 3]])])
    )
    get_state(page, "A", "on").click()
    expect_beliefs(page, "B", "75.0", "25.0")
    expect(page.locator("#findings")).to_contain_text("Z(evidence)4")
    expect(open_tab(page, "Independence")).to_contain_text("applies only to a Bayesian network")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_label("light and dark").click()
    expect(page.locator("body")).not_to_have_css("background-color", "rgb(255, 255, 255)")


def test_interval_states_accept_a_number(open_explorer):
    age = Node("Age", ["young", "old"], table=[0.5, 0.5], edges=[0, 40, 80])
    page = open_explorer(BayesianNetwork([age]))
    get_node(page, "Age").locator(".title").click()
    mean = page.locator(".statistic", has_text="Mean")
    expect(mean).to_contain_text("40")
    page.get_by_role("tabpanel").get_by_label("Value of Age").fill("47.5")
    page.get_by_role("tabpanel").get_by_label("Value of Age").press("Enter")
    expect(page.locator("#findings")).to_contain_text("= old")
    expect(mean).to_contain_text("60")
    page.get_by_role("tabpanel").get_by_label("Value of Age").fill("99")
    page.get_by_role("tabpanel").get_by_label("Value of Age").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("outside every interval")
