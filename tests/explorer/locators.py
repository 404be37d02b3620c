"""Locators and assertions that the tests of the page share."""

from playwright.sync_api import expect


def get_node(page, name):
    return page.get_by_role("group", name=name, exact=True)


def get_state(page, name, value):
    return get_node(page, name).get_by_title(value, exact=True)


def expect_beliefs(page, name, *percentages):
    expect(get_node(page, name).locator(".percent")).to_have_text(list(percentages))


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()
    return page.get_by_role("tabpanel")


def select_node(page, name):
    get_node(page, name).locator(".title").click()


def expect_findings(page, *texts):
    expect(page.locator("body")).to_have_attribute("data-status", "ready")
    expect(page.locator("#findings .chip")).to_have_text([f"{text}×" for text in texts])


def get_centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
