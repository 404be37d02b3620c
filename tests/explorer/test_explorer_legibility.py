"""What the page shows can be read: titles, arcs, tables, messages and printed reports."""

import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import sepset
from sepset import BayesianNetwork, Node
from sepset.explorer import handlers
from tests.explorer.locators import get_node, get_state

ROWS = [[0.9, 0.1], [0.2, 0.8]]

# The text nodes that are not wholly inside the element `container` around them.
FIND_CLIPPED_TEXT = """(elements, container) => elements.flatMap((element) => {
    const outer = element.closest(container).getBoundingClientRect();
    const range = document.createRange();
    range.selectNodeContents(element);
    const inner = range.getBoundingClientRect();
    const isInside = inner.left >= outer.left - 1 && inner.right <= outer.right + 1
        && inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1;
    return isInside ? [] : [element.textContent];
})"""


def find_clipped_text(page, selector, container):
    assert page.locator(selector).count()
    return page.locator(selector).evaluate_all(FIND_CLIPPED_TEXT, container)


def make_root(name, states=("yes", "no"), **keywords):
    return Node(name, states, table=[1 / len(states)] * len(states), **keywords)


@pytest.mark.parametrize(
    "path", ["xdsl/genie_hepar2.xdsl", "xdsl/genie_chinese.xdsl", "dne/netica_chest_clinic.dne"]
)
def test_labels_of_vendor_files_are_whole(open_explorer, browser_page, shared, path):
    network = sepset.load(shared / "formats" / path)
    browser_page.set_viewport_size({"width": 2600, "height": 1500})
    page = open_explorer(network)
    expect(page.locator(".node")).to_have_count(len(network))
    assert find_clipped_text(page, ".node .title > span:not(.badge)", ".title") == []
    assert find_clipped_text(page, ".node .state", ".node") == []
    for node, text in zip(
        network.nodes, page.locator(".node .title").all_text_contents(), strict=True
    ):
        assert "".join(node.label.split()) in "".join(text.split())


def test_long_titles_wrap_inside_their_cards(open_explorer):
    labels = ["Tuberculosis\nor Cancer", "W" * 60, "肝脏疾病的诊断" * 5, "many short words " * 8]
    nodes = [make_root(f"N{index}", label=label) for index, label in enumerate(labels)]
    page = open_explorer(BayesianNetwork(nodes))
    expect(page.locator(".node")).to_have_count(len(labels))
    assert find_clipped_text(page, ".node .title > span:not(.badge)", ".title") == []
    assert find_clipped_text(page, ".node .state", ".node") == []


def test_netica_state_titles_are_shown_and_levels_are_not(open_explorer, tmp_path):
    (path := tmp_path / "titles.dne").write_text("""bnet Titles { node Skill {
        discrete = TRUE; states = (vg, low); statetitles = ("Very Good", ); levels = (1, 0);
        parents = (); probs = (0.4, 0.6); }; };""")
    page = open_explorer(sepset.load(path))
    expect(page.locator(".state .name")).to_have_text(["Very Good", "low"])
    page.get_by_text("Very Good").click()
    expect(page.locator("#findings .chip")).to_have_text("Skill= vg×")


def test_genie_description_has_line_breaks(open_explorer, tmp_path):
    network = BayesianNetwork([make_root("A")], description="First.\\nSecond.")
    sepset.save(network, path := tmp_path / "described.xdsl")
    page = open_explorer(sepset.load(path))
    assert page.locator("#panel p").first.inner_text() == "First.\nSecond."


def test_arc_goes_around_a_card_in_its_way(open_explorer):
    nodes = [
        make_root("Top", position=(0, 0)),
        make_root("Middle", position=(0, 100)),
        Node("Bottom", ["yes", "no"], ["Top"], ROWS, position=(0, 200)),
    ]
    page = open_explorer(BayesianNetwork(nodes))
    count_arc_pixels = """(card, margin) => {
        const canvas = document.getElementById("arcs");
        const [box, origin] = [card, canvas].map((element) => element.getBoundingClientRect());
        const corner = [box.x - origin.x - margin, box.y - origin.y];
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const image = copy.getImageData(...corner, box.width + 2 * margin, box.height);
        return image.data.filter((value, index) => index % 4 === 3 && value).length;
    }"""
    assert get_node(page, "Middle").evaluate(count_arc_pixels, 0) == 0
    assert get_node(page, "Middle").evaluate(count_arc_pixels, 40) > 50


def test_node_table_widens_and_keeps_its_parent_columns(open_explorer, browser_page):
    states = [f"state number {index}" for index in range(20)]
    child = Node("Child", states, ["A", "B"], np.full((4, 20), 0.05))
    browser_page.set_viewport_size({"width": 2000, "height": 700})
    page = open_explorer(
        BayesianNetwork([make_root("A"), make_root("B"), child]), "#tab=node&selected=Child"
    )
    table = page.locator("#panel .parameter-table")
    assert table.bounding_box()["width"] > 450
    table.evaluate("(table) => table.scrollTo(1e4, 0)")
    last_row = "#panel .parameter-table tr:last-child td"
    selector = f"{last_row}:is(:nth-child(1), :nth-child(2), :last-child)"
    assert find_clipped_text(page, selector, ".parameter-table") == []
    page.get_by_text("Widen or narrow").click()
    assert table.bounding_box()["width"] > 1300


def test_long_names_leave_the_numbers_visible(open_explorer):
    states = [f"{word} " + "with a very long description " * 4 for word in ("yes", "no")]
    nodes = [make_root("Cause", states), Node("Sign_" + "x" * 90, states, ["Cause"], ROWS)]
    page = open_explorer(BayesianNetwork(nodes), "#tab=diagnose&target=Cause")
    expect(page.locator(".outcome")).to_have_count(2)
    assert find_clipped_text(page, ".percent", ".node") == []
    assert find_clipped_text(page, ".outcome > *, summary > span", "details") == []
    assert page.locator("#panel").evaluate("(panel) => panel.scrollWidth <= panel.clientWidth")
    assert page.locator(".outcome > *").evaluate_all(
        "(cells) => cells.every((cell) => cell.scrollWidth <= cell.clientWidth)"
    )


def test_long_card_scrolls_to_its_observed_state(open_explorer):
    network = BayesianNetwork([make_root("Fault", [f"s{index}" for index in range(60)])])
    page = open_explorer(network.given(Fault="s50"))
    expect(get_state(page, "Fault", "s50")).to_be_in_viewport()


def test_conflict_banner_covers_no_card(open_explorer):
    page = open_explorer(sepset.example("asia"), "#is.lung=yes&is.either=no")
    expect(page.get_by_role("alert")).to_contain_text("Impossible evidence")
    stage = page.locator("#stage").bounding_box()
    assert page.get_by_role("alert").bounding_box()["x"] >= stage["x"] + stage["width"]


def test_many_findings_leave_room_for_the_panel_in_a_small_window(open_explorer, browser_page):
    network = BayesianNetwork([make_root(f"Observation{index}") for index in range(11)])
    browser_page.set_viewport_size({"width": 700, "height": 600})
    page = open_explorer(network.given(dict.fromkeys(network, "yes")))
    assert page.get_by_role("tabpanel").bounding_box()["height"] > 120
    page.get_by_label("Retract Observation10").click()
    expect(page.locator("#findings .chip")).to_have_count(10)


def test_printed_report_keeps_every_column(browser_page):
    names = [f"A_rather_long_variable_name_{index}" for index in range(4)]
    child = Node("Child", ["yes", "no"], names, np.full((16, 2), 0.5))
    report = sepset.explain(
        BayesianNetwork([*map(make_root, names), child]), "Child", "enumeration"
    )
    browser_page.set_viewport_size({"width": 680, "height": 900})  # A4, less its margins
    browser_page.set_content(report.html())
    browser_page.emulate_media(media="print")
    clipped = find_clipped_text(browser_page, "td, th", "html")
    browser_page.emulate_media(media="null")
    assert clipped == []


@pytest.mark.parametrize("endpoint", ["beliefs", "mpe"])
def test_slow_answer_is_announced_in_words(open_explorer, monkeypatch, endpoint):
    page = open_explorer(sepset.example("burglary"), "#tab=likeliest")
    expect(page.get_by_role("tabpanel")).to_contain_text("Most probable")
    release, handler = threading.Event(), handlers.HANDLERS[endpoint]
    monkeypatch.setitem(
        handlers.HANDLERS, endpoint, lambda request: release.wait(30) and handler(request)
    )
    get_state(page, "Alarm", "yes").click()
    message = page.get_by_text("Computing").locator("visible=true")
    expect(message).to_have_count(1)
    release.set()
    expect(message).to_have_count(0)


def test_search_lists_many_matches_and_counts_the_rest(open_explorer):
    page = open_explorer(
        BayesianNetwork([make_root(f"N{i}", position=(i % 15, i // 15)) for i in range(210)])
    )
    page.keyboard.type("/n1")
    expect(page.get_by_role("option")).to_have_count(111)
    page.keyboard.press("Backspace")
    expect(page.get_by_role("listbox")).to_contain_text("The first 200 of 210 matches")
