"""Steps that a person takes in the dashboard."""

from gateway.access.secret import ensure_secret

# A page asks for its next refresh with setTimeout. Tests neither wait for that nor race with it.
REFRESH_BY_HAND = "window.setTimeout = (work) => { window.nextRefresh = work; }"


def refresh(page):
    """Lets a page refresh itself once, and waits until it has."""
    page.wait_for_load_state()
    page.evaluate("() => window.nextRefresh()")


def sign_in(page, key):
    page.locator("#key").fill(key)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def visit(page, rig, path="", key=None, url=None):
    """Opens a page as the home's owner, or as the holder of a key."""
    page.goto(f"{url or rig.url}/dashboard/{path}")
    sign_in(page, key or ensure_secret(rig.home))


def figure(page, label):
    """The value on the card that has this label."""
    return page.locator(".figure").filter(has=page.get_by_text(label, exact=True)).locator("b")
