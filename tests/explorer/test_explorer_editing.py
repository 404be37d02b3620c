"""Building and editing networks in the page."""

import gzip

import numpy as np
import pytest
from playwright.sync_api import expect

import sepset
from sepset import BayesianNetwork, Node
from tests.explorer.locators import (
    expect_beliefs,
    expect_findings,
    get_centre,
    get_node,
    get_state,
    select_node,
)

BURGLARY = sepset.example("burglary")
EDIT_ALARM = "#mode=edit&tab=node&selected=Alarm"
EDIT_BURGLARY = "#mode=edit&tab=node&selected=Burglary"


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def drag_arc(page, tail, head):
    handle = get_node(page, tail).locator(".arc-handle")
    drag_mouse(page, get_centre(handle), get_centre(get_node(page, head)))


def get_field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def enter_text(page, label, text):
    get_field(page, label).fill(text)
    get_field(page, label).press("Enter")


def paste_text(field, text):
    field.evaluate(
        """(field, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
        }""",
        text,
    )


def download_network(page, file_format, directory):
    page.get_by_role("button", name="Download…").click()
    page.get_by_role("combobox", name="Format").select_option(file_format)
    with page.expect_download() as download:
        page.get_by_text("Save file").click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return sepset.load(path)


def warns_on_closing(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_network_built_from_an_empty_page_loads_with_the_same_answers(
    open_explorer, explorers, tmp_path
):
    page = open_explorer(None)
    for name, position in {"Flu": (200, 60), "Fever": (420, 200)}.items():
        page.locator("#stage").dblclick(position=dict(zip("xy", position, strict=True)))
        expect(get_field(page, "Name")).to_be_focused()
        page.keyboard.type(f"{name}\n")
        expect(get_node(page, name)).to_be_visible()
    page.get_by_text("Add state").click()
    expect(get_field(page, "Name of state 3")).to_be_visible()
    get_field(page, "Name of state 1").fill("high")
    enter_text(page, "Name of state 3", "mild")
    page.get_by_label("Move up state 3").click()
    expect(get_node(page, "Fever").locator(".state .name")).to_have_text(["high", "mild", "no"])
    drag_arc(page, "Flu", "Fever")
    text = "Flu\tno\tmild\thigh\r\nno\t90%\t8%\t2%\r\nyes\t0,1\t0,3\t0,6\r\n"
    paste_text(get_field(page, "high given yes"), text)
    expect_beliefs(page, "Fever", "31.0", "19.0", "50.0")
    select_node(page, "Flu")
    get_field(page, "yes").click()
    page.keyboard.type("0.1")
    page.keyboard.press("Tab")
    page.keyboard.type("0.9\n")
    get_state(page, "Fever", "high").click()
    expect_beliefs(page, "Flu", "76.9", "23.1")
    assert warns_on_closing(page)

    expected = BayesianNetwork(
        [
            Node("Flu", ["yes", "no"], table=[0.1, 0.9]),
            Node("Fever", ["high", "mild", "no"], ["Flu"], [[0.6, 0.3, 0.1], [0.02, 0.08, 0.9]]),
        ]
    )
    downloads = [download_network(page, name, tmp_path) for name in ("toml", "xdsl")]
    for network in (explorers[0].network, *downloads):
        assert network.to_dict()["variables"] == expected.to_dict()["variables"]
        for node in expected.nodes:
            np.testing.assert_array_equal(network[node.name].table, node.table)
    assert not warns_on_closing(page)


def test_table_edit_moves_the_beliefs_and_can_be_undone_and_redone(open_explorer, explorers):
    page = open_explorer(BURGLARY, f"{EDIT_BURGLARY}&is.JohnCalls=yes")
    enter_text(page, "yes", "0.5")
    page.get_by_text("Make it sum to 1").click()
    expect_beliefs(page, "Burglary", "94.3", "5.7")
    expect(get_node(page, "Burglary").locator(".change")).to_have_text(["▲44", "▼44"])
    page.get_by_role("button", name="Undo").click()
    expect_beliefs(page, "Burglary", "1.6", "98.4")
    expect(get_field(page, "yes")).to_have_value("0.001")
    assert explorers[0].network is BURGLARY
    assert not warns_on_closing(page)
    page.keyboard.press("Control+Shift+Z")
    expect(get_field(page, "no")).to_have_value("0.5")
    assert explorers[0].network["Burglary"].table.tolist() == [0.5, 0.5]


def test_bad_row_is_refused_in_place_and_survives_a_reload_with_the_edits(open_explorer, explorers):
    page = open_explorer(BURGLARY, EDIT_ALARM)
    paste_text(get_field(page, "yes given yes, yes"), "0.5\t0.5\n0.5\tmuch")
    enter_text(page, "yes given no, no", "0.7")
    for _ in range(2):
        expect(page.locator("#grid .refusal")).to_have_text(
            ["'much' is not a number.", "the row sums to 1.699, not 1."]
        )
        expect(get_field(page, "no given yes, no")).to_have_value("much")
        expect(get_field(page, "yes given yes, yes")).to_have_value("0.5")
        page.reload()
    assert explorers[0].network["Alarm"].table[..., 0].tolist() == [[0.5, 0.94], [0.29, 0.001]]
    get_field(page, "yes given no, no").press("Escape")
    expect(get_field(page, "yes given no, no")).to_have_value("0.001")
    enter_text(page, "no given yes, no", "")
    expect(get_field(page, "no given yes, no")).to_have_value("0.5")
    expect(page.locator("#grid .refusal")).to_have_count(0)


def test_cycle_and_duplicate_name_are_refused_with_the_reason(open_explorer, explorers):
    page = open_explorer(BURGLARY, EDIT_BURGLARY)
    drag_arc(page, "JohnCalls", "Burglary")
    expect(page.locator("#notice")).to_contain_text(
        "cycle: Burglary → Alarm → JohnCalls → Burglary"
    )
    page.get_by_label("Add a parent").fill("Mary")
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_contain_text("Alarm → MaryCalls → Burglary")
    enter_text(page, "Name", "Alarm")
    expect(page.locator("#panel")).to_contain_text("there is already a node 'Alarm'")
    expect(get_field(page, "Name")).to_have_value("Alarm")
    assert explorers[0].network is BURGLARY


def test_typed_names_stay_text_and_findings_follow_them(open_explorer, explorers):
    page = open_explorer(BURGLARY, f"{EDIT_ALARM}&is.Alarm=yes")
    name, state = '<img src=x onerror="alert(1)">', "__proto__"
    get_field(page, "Name").fill(name)
    enter_text(page, "Name of state 1", state)
    expect_findings(page, f"{name}= {state}")
    expect_beliefs(page, "JohnCalls", "90.0", "10.0")
    select_node(page, "JohnCalls")
    expect(page.locator("#grid th").first).to_have_text(name)
    expect(page.locator("body img")).to_have_count(0)
    assert explorers[0].network["JohnCalls"].parents == (name,)

    page.get_by_role("button", name="Download…").click()
    page.get_by_role("combobox", name="Format").select_option("dne")
    page.get_by_text("Save file").click()
    expect(page.locator("#download .error")).to_contain_text(name)
    page.keyboard.press("Escape")
    for _ in range(2):
        page.get_by_role("button", name="Undo").click()
    expect_findings(page, "Alarm= yes")


def test_nodes_move_and_nodes_and_arcs_are_deleted(open_explorer, explorers):
    page = open_explorer(BURGLARY, "#mode=edit&tab=node")
    (x, y), other = get_centre(get_node(page, "MaryCalls")), get_centre(get_node(page, "Alarm"))
    drag_mouse(page, (x, y), (x + 120, y - 30))
    expect(page.get_by_role("button", name="Undo")).to_be_enabled()
    get_node(page, "MaryCalls").hover()  # waits for frames
    assert get_centre(get_node(page, "MaryCalls")) == pytest.approx((x + 120, y - 30), abs=1)
    assert get_centre(get_node(page, "Alarm")) == pytest.approx(other, abs=1)
    assert all(node.position for node in explorers[0].network.nodes)

    page.mouse.click((x + 120 + other[0]) / 2, (y - 30 + other[1]) / 2)
    expect(page.locator("#panel h3")).to_have_text("Alarm → MaryCalls")
    page.keyboard.press("Delete")
    expect(page.locator("#summary")).to_contain_text("3 arcs")
    get_state(page, "Alarm", "yes").click()
    expect_findings(page, "Alarm= yes")
    page.keyboard.press("Delete")
    expect_findings(page)
    select_node(page, "Alarm")
    page.keyboard.press("Delete")
    expect(page.locator("#summary")).to_contain_text("4 variables, 0 arcs")
    expect_beliefs(page, "JohnCalls", "5.2", "94.8")
    expect_findings(page)


def test_second_tab_cannot_overwrite_an_edit_that_it_has_not_seen(
    open_explorer, explorers, browser_context
):
    page = open_explorer(BURGLARY, EDIT_BURGLARY)
    expect(get_field(page, "yes")).to_have_value("0.001")
    with browser_context.new_page() as second_tab:
        second_tab.goto(explorers[0].url + EDIT_BURGLARY)
        paste_text(get_field(second_tab, "yes"), "0.2\t0.8")
        expect_beliefs(second_tab, "Burglary", "20.0", "80.0")
    enter_text(page, "no", "0.9990")
    expect(page.locator("#grid .refusal")).to_contain_text("changed in another tab")
    expect(get_field(page, "no")).to_have_value("0.9990")
    expect_beliefs(page, "Burglary", "20.0", "80.0")
    assert explorers[0].network["Burglary"].table.tolist() == [0.2, 0.8]


def test_file_is_opened_from_the_page(open_explorer, explorers, tmp_path):
    page = open_explorer(BURGLARY.given(JohnCalls="yes"))
    sepset.save(sepset.example("asia"), path := tmp_path / "asia.bif")
    padding = b"// a comment that makes the file larger than one request\n" * 20_000
    path.write_bytes(gzip.compress(padding + path.read_bytes(), compresslevel=0))
    page.locator("#file").set_input_files(path)
    expect_beliefs(page, "smoke", "50.0", "50.0")
    expect_findings(page)
    assert explorers[0].network.variables == sepset.example("asia").variables

    text = "variable Грипп { type discrete [2] { да, нет }; } probability (Грипп) { table .2, .8; }"
    (path := tmp_path / "russian.bif").write_bytes(text.encode("cp1251"))
    page.locator("#file").set_input_files(path)
    expect(page.locator("#open-failure .error")).to_contain_text("encoding")
    enter_text(page, "Text encoding", "cp1251")
    expect_beliefs(page, "Грипп", "20.0", "80.0")


def test_page_mounts_in_a_shadow_tree_with_another_transport(open_explorer):
    page = open_explorer(BURGLARY)
    page.evaluate("""async () => {
        const [{ mountExplorer }, { createHttpTransport }] =
            await Promise.all([import("./app.js"), import("./transport.js")]);
        const [host, root] = [document.createElement("div"), document.createElement("div")];
        const links = [...document.querySelectorAll("link[rel=stylesheet]")];
        host.attachShadow({ mode: "open" }).append(...links, root);
        document.documentElement.replaceChild(document.createElement("body"), document.body);
        document.body.append(host);
        root.style.height = "600px";
        const { send } = createHttpTransport();
        await mountExplorer(root, { transport: { send, onReconnect() {} } });
    }""")
    get_state(page, "JohnCalls", "yes").click()
    expect_beliefs(page, "Burglary", "1.6", "98.4")
    page.keyboard.press("Delete")
    expect_beliefs(page, "Burglary", "0.10", "99.9")
    assert "JohnCalls" not in page.url
