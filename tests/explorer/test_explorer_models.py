"""Decisions, interventions, numbers, densities, time and pinned findings in the page."""

import math

import numpy as np
import pytest
from playwright.sync_api import expect

import sepset
from sepset import BayesianNetwork, Gaussian, InfluenceDiagram, Node, Plate, Utility, Variable

from .locators import expect_beliefs, expect_findings, get_node, get_state, open_tab, select_node
from .test_explorer_edits import Client

OIL = sepset.example("oil")
UMBRELLA = sepset.example("umbrella")
KALMAN_FILTER = BayesianNetwork(
    [
        Plate(
            "t",
            3,
            [
                Gaussian("X", ["X[t-1]"], mean=0, sd=1, weights={"X[t-1]": 1}),
                Gaussian("Y", ["X"], mean=0, sd=1, weights={"X": 1}),
            ],
            first=[Gaussian("X", mean=0, sd=1)],
        )
    ]
)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def enter_text(page, label, text):
    field = page.get_by_label(label, exact=True).first
    field.fill(text)
    field.press("Enter")


def expect_options(page, name, *utilities):
    expect(get_node(page, name).locator(".option-utility")).to_have_text(list(utilities))


def expect_moments(page, name, text):
    expect(get_node(page, name).locator(".moments b")).to_have_text(text)


def test_decisions_show_the_expected_utility_of_each_option(open_explorer):
    page = open_explorer(OIL)
    expect_options(page, "Test", "22.5", "20")
    expect_beliefs(page, "Drill", "59.0", "41.0")
    expect_moments(page, "Pay", "32.5")
    panel = page.get_by_role("tabpanel")
    expect(panel.locator(".optimal")).to_have_text(["22.5", "77.5", "22.8571", "-10", "20"])
    get_state(page, "Result", "diffuse").click()
    expect(page.get_by_role("alert")).to_contain_text("give Test a finding too")
    expect(panel.locator("table")).to_have_count(0)
    get_state(page, "Test", "yes").click()
    expect_options(page, "Drill", "-40.4878", "-10")
    expect_options(page, "Test", "-10", "–")  # without the test, there is no such result
    expect(get_node(page, "Drill").locator(".optimal")).to_have_text("-10")
    expect(open_tab(page, "Changes")).to_contain_text("32.5 → 0")
    expect(open_tab(page, "Likeliest")).to_contain_text("keep the policies")
    expect(open_tab(page, "Independence")).to_contain_text("only to a Bayesian network")
    open_tab(page, "Node")
    select_node(page, "Pay")
    expect(panel.locator("td.numeric")).to_have_text(["-70", "50", "200", "0", "0", "0"])


def test_network_becomes_a_diagram_and_back(open_explorer, explorers):
    page = open_explorer(BayesianNetwork([Node("Rain", ["yes", "no"], table=[0.25, 0.75])]))
    click_button(page, "Edit")
    for kind in ("decision", "utility"):
        click_button(page, f"Add {kind}")
        expect(page.get_by_label("Name", exact=True)).to_have_value(f"{kind.title()}1")
    for parent in ("Rain", "Decision1"):
        enter_text(page, "Add a parent", parent)
        expect(page.get_by_label(f"Remove the arc from {parent}")).to_be_visible()
    enter_text(page, "utility given yes, yes", "80")
    enter_text(page, "utility given no, no", "-4")
    expect_options(page, "Decision1", "20", "-3")
    assert explorers[0].network.solve().expected_utility == 20
    for name in ("Utility1", "Decision1"):
        click_button(page, "Fit")
        select_node(page, name)
        click_button(page, "Delete")
        expect(get_node(page, name)).to_have_count(0)
    assert isinstance(explorers[0].network, BayesianNetwork)
    expect(page.get_by_role("tab", name="Decisions")).to_be_hidden()


def test_intervention_is_compared_with_a_pinned_observation(open_explorer):
    page = open_explorer(sepset.example("irrigation"))
    get_state(page, "Irrigate", "yes").click()
    expect_beliefs(page, "Season", "70.0", "30.0")
    click_button(page, "Pin")
    click_button(page, "Intervene")
    get_state(page, "Irrigate", "yes").click()
    for _ in range(2):
        expect_beliefs(page, "Season", "40.0", "60.0")
        expect(get_node(page, "Season").locator(".change")).to_have_text(["▼30", "▲30"])
        expect(get_node(page, "Irrigate").locator(".badge")).to_have_text("do")
        expect(page.get_by_role("tabpanel")).to_contain_text("75.0 → 78.0%")
        page.reload()
    click_button(page, "Edit")
    enter_text(page, "Name", "Water")
    expect(page.locator("#findings .chip")).to_have_text(["doWater= yes×", "Water = yes"])
    click_button(page, "Unpin")
    expect(get_node(page, "Season").locator(".change")).to_have_text(["", ""])


def test_number_selects_an_interval(open_explorer):
    age = Variable("Age", ["young", "old"], edges=[0, 40, 100])
    page = open_explorer(BayesianNetwork([Node("Age", age, table=[0.75, 0.25])]))
    enter_text(page, "Value of Age", "52.5")
    expect_findings(page, "Age= old")
    enter_text(page, "Value of Age", "101")
    expect(page.get_by_role("alert")).to_contain_text("101")
    click_button(page, "Intervene")
    enter_text(page, "Value of Age", "7")
    expect(get_state(page, "Age", "young")).to_have_attribute("aria-pressed", "true")


def test_gaussians_have_curves_ranges_and_editable_weights(open_explorer):
    nodes = [Gaussian("X", mean=1, sd=2), Gaussian("Y", ["X"], mean=0, sd=0, weights={"X": 3})]
    page = open_explorer(BayesianNetwork([*nodes, Gaussian("Z", mean=0, sd=1)]))
    expect_moments(page, "Y", "3 ± 6")
    expect(get_node(page, "Y").locator(".axis span")).to_have_text(["-18", "3", "24"])
    enter_text(page, "Value of X", "2")
    expect_moments(page, "Y", "6")
    expect(get_node(page, "Y").locator(".point-mass.of-posterior")).to_have_count(1)
    expect(get_node(page, "Y").locator(".curve.of-baseline")).to_have_count(1)
    enter_text(page, "Value of Z", ">0")
    expect_moments(page, "Z", "0.798 ± 0.603")  # the half-normal distribution
    expect(get_node(page, "Z").locator(".density")).to_contain_text("non-normal")
    click_button(page, "Edit")
    select_node(page, "Y")
    enter_text(page, "weight of X", "-4")
    expect_moments(page, "Y", "-8")


def test_timeline_follows_the_findings_and_selects_a_slice(open_explorer, explorers):
    case = UMBRELLA.given(Umbrella=["yes", "yes"] + [None] * 298)
    page = open_explorer(case)
    readout = page.locator("#timeline .readout").first
    expect(readout.locator("output")).to_have_text(["88.3", "11.7"])
    chart = page.get_by_role("img", name="Umbrella", exact=True)
    chart.click(position={"x": chart.bounding_box()["width"] * 200.5 / 300, "y": 20})
    expect(page.locator("#timeline .heading b")).to_have_text("t = 200")
    get_state(page, "Umbrella[200]", "no").click()
    expect(readout.locator("output")).to_have_text(["11.1", "88.9"])
    enter_text(page, "Number of slices", "3")
    expect_findings(page, "Umbrella[0]= yes", "Umbrella[1]= yes")
    expect_beliefs(page, "Rain[2]", "65.3", "34.7")
    assert len(explorers[0].network) == 6


@pytest.mark.parametrize(
    ("network", "findings", "interventions"),
    [
        (UMBRELLA, {"Umbrella[4]": "yes"}, {"Rain[2]": "no"}),
        (UMBRELLA.with_plate_sizes(t=120), {"Umbrella[4]": "yes"}, {}),
        (KALMAN_FILTER, {"Y[2]": "1"}, {"X[1]": "2"}),
        (sepset.example("incinerator"), {"L": "1.1"}, {"F": "defective"}),
    ],
    ids=["unrolled", "sequence", "kalman", "incinerator"],
)
def test_beliefs_are_in_the_order_of_the_cards(network, findings, interventions):
    values = Client(network).send("beliefs", findings=findings, interventions=interventions)
    marginals = network.do(interventions).given(findings).marginals()
    expected = [
        marginals[item.name].array
        if item.is_discrete
        else [marginals[item.name].mean, marginals[item.name].sd]
        for item in network.scope
    ]
    np.testing.assert_allclose(values["values"], np.concatenate(expected), atol=1e-12)


def test_utilities_of_attributes_and_of_their_function():
    diagram = InfluenceDiagram(
        [
            Node("A", ["yes", "no"], table=[0.25, 0.75]),
            Utility("U", ["A"], [2, 6]),
            Utility("Constant", table=np.array(3.0)),
            Utility("Total", ["U", "Constant"], expression="U * U + Constant"),
        ]
    )
    client = Client(diagram)
    assert client.send("beliefs")["values"] == pytest.approx([0.25, 0.75, 5, 3, 31])
    assert client.send("beliefs", findings={"A": "no"})["values"] == pytest.approx([0, 1, 6, 3, 39])
    assert client.send("node", name="Total")["tables"][0]["conditions"] == ["U*U+Constant"]


def test_density_is_that_of_the_posterior():
    request = {"names": ["X[0]"], "findings": {"Y[0]": 2}}
    (curve,) = Client(KALMAN_FILTER).send("densities", **request)["curves"]
    expected = np.exp(-((np.array(curve["xs"]) - 1) ** 2)) / math.sqrt(math.pi)
    np.testing.assert_allclose(curve["densities"], expected)


@pytest.mark.parametrize(
    ("network", "endpoint", "fields", "message"),
    [
        (OIL, "beliefs", {"interventions": {"Pay": "1"}}, "is a utility"),
        (OIL, "beliefs", {"interventions": []}, "must be an object"),
        (OIL, "densities", {"names": ["Oil"]}, "not a Gaussian"),
        (OIL, "edit", {"action": "set_slice_count", "count": 2}, "no time slices"),
        (OIL, "edit", {"action": "add_node", "kind": "X", "position": [0, 0]}, "must be one of"),
        (UMBRELLA, "policies", {}, "no decisions"),
        (UMBRELLA, "edit", {"action": "set_slice_count", "count": 2000}, "the limit is 3,000"),
    ],
)
def test_invalid_request_names_the_cause(network, endpoint, fields, message):
    assert message in Client(network).send(endpoint, 422, **fields)["error"]
