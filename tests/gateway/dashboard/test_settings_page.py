import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from cortex.settings.tuning import Tuning
from gateway.dashboard.standalone import standalone_dashboard
from gateway.runtime.server import running
from gateway.settings import load_settings
from gateway.settings.in_force import running_gateways
from gateway.storage.databases import databases_of
from gateway.storage.keys import create_key
from tests.support.browser import refresh, visit
from tests.support.rig import eventually


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "config.toml"


def field(page, name):
    return page.get_by_label(name, exact=True)


def state(page, name):
    return page.locator(f"#{name}-state")


def enter(page, name, text):
    field(page, name).fill(text)
    field(page, name).press("Enter")
    return state(page, name)


def test_settings_are_grouped_and_explained_and_rare_ones_folded_away(rig, page, file):
    file.write_text("[profiles.small]\nwindow = 8192\n")
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, rig.start(), "settings")
    assert sorted(page.locator(".setting label").all_text_contents()) == sorted(["mode", *Tuning.model_fields])
    assert page.locator(".setting:visible").count() == 7
    expect(page.locator("#window-row")).to_contain_text(re.compile(r"every model.*From 256 to .* tokens.*small", re.S))
    expect(field(page, "mode")).to_be_disabled()
    page.get_by_text("When to fold").click()
    expect(page.locator("#fold_at-row")).to_contain_text("From 10% to 95%. Default: 70%.")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_what_is_typed_is_saved_as_meant_or_refused_with_the_way_to_write_it(rig, page, file):
    visit(page, rig.start(), "settings")
    for summary in page.locator("summary").all():
        summary.click()
    for name, text, said in [
        ("keep_rounds", "", "the field is empty"),
        ("window", "500.000", "can mean 500000 or 500"),
        ("window", "9" * 23, "far too large"),
        ("extra_time", "10", "10s or 10m"),
        ("sandbox_read", "10", "10KB or 10MB"),
    ]:
        expect(enter(page, name, text)).to_contain_text(re.compile(f"Not saved: .*{said}"))
    assert not file.exists()
    for name, text, understood, meant in [
        ("window", "128k", "128,000", 128_000),
        ("fold_at", "0,5", "50%", 0.5),
        ("exclude_tools", '["Read", "Bash"]', "Read, Bash", ("Read", "Bash")),
        ("exclude_tools", "Grep Bash", "Grep, Bash", ("Grep", "Bash")),
    ]:
        expect(enter(page, name, text)).to_have_text(f"Saved as {understood}.")
        expect(field(page, name)).to_have_value(understood)
        assert getattr(rig.services.settings, name) == meant
    expect(enter(page, "window", "")).to_have_text("Cleared.")
    assert rig.services.settings.window is None


def test_a_window_set_on_the_page_holds_for_every_model_without_one_of_its_own(rig, page, file):
    file.write_text("[profiles.small]\nwindow = 8192\n")
    visit(page, rig.start(), "settings")
    expect(enter(page, "window", "200000")).to_contain_text("Saved")
    rows = [rig.agent("chat", model=model).read_files(1).row for model in ("small", "other")]
    assert [row.window_tokens for row in rows] == [8_192, 200_000]


def test_an_edit_by_hand_is_shown_and_not_overwritten_and_reset_keeps_its_comment(rig, page, file, home):
    visit(page, rig.start(), "settings")
    field(page, "keep_rounds").fill("7")
    file.write_text("keep_rounds = 9  # for long tasks\nbudget = 9000\n")
    refresh(page)
    expect(field(page, "budget")).to_have_value("9,000")
    field(page, "keep_rounds").press("Enter")
    expect(state(page, "keep_rounds")).to_contain_text("changed to 9")
    refresh(page)
    assert load_settings(home).keep_rounds == 9
    page.get_by_role("button", name="Try again").click()
    expect(state(page, "keep_rounds")).to_have_text("Saved.")
    assert rig.services.settings.keep_rounds == 7
    page.get_by_role("button", name="Reset keep_rounds").click()
    expect(state(page, "keep_rounds")).to_have_text("Reset to 6.")
    expect(field(page, "keep_rounds")).to_have_value("6")
    assert "# for long tasks" in file.read_text() and rig.services.settings.keep_rounds == 6


def test_a_failed_save_can_be_tried_again_and_back_shows_the_file(rig, page, file):
    visit(page, rig.start(), "settings")
    page.route("**/settings/*", lambda route: route.abort())
    expect(enter(page, "keep_rounds", "8")).to_have_text("Not saved: The gateway does not answer.")
    page.unroute_all()
    field(page, "keep_rounds").press("Enter")
    expect(state(page, "keep_rounds")).to_have_text("Saved.")
    field(page, "fold").select_option("false")
    expect(state(page, "fold")).to_have_text("Saved.")
    page.get_by_role("link", name="Overview").click()
    file.write_text("keep_rounds = 3\n")
    page.go_back()
    expect(field(page, "keep_rounds")).to_have_value("3")
    expect(field(page, "fold")).to_have_value("true")


def test_bad_values_in_the_file_are_corrected_on_the_page(rig, page, file, home):
    rig.start()
    file.write_text('keep_rounds = "lots"\nfold_at = 7\n')
    with running(standalone_dashboard(home, None)) as url:
        visit(page, rig, "settings", url=url)
        expect(page.get_by_role("alert")).to_contain_text("2 faults")
        expect(page.locator("#keep_rounds-notes")).to_contain_text("still uses 6")
        expect(enter(page, "keep_rounds", "4")).to_contain_text("no gateway uses the file until")
        expect(enter(page, "fold_at", "60%")).to_have_text("Saved.")
        expect(page.get_by_role("alert")).to_have_count(0)
        eventually(lambda: rig.services.settings.keep_rounds == 4)
        file.write_text("keep_rounds = = 4\n")
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("line 1")
        expect(field(page, "keep_rounds")).to_be_disabled()


def test_the_standalone_dashboard_shows_what_a_running_gateway_uses(rig, page, home):
    arguments = ["serve", "--port", "0", "--upstream", rig.upstream, "--mode", "intervene"]
    with running(standalone_dashboard(home, None)) as url:
        with subprocess.Popen([sys.executable, "-m", "gateway", *arguments]) as gateway:
            try:
                eventually(lambda: running_gateways(home), timeout_s=60)
                visit(page, rig, "settings", url=url)
                expect(page.locator("#mode")).to_have_text("Running in intervene mode")
                expect(field(page, "mode")).to_have_value("intervene")
                expect(field(page, "mode")).to_be_disabled()
                expect(page.locator("#mode-notes")).to_contain_text("the flag --mode")
                change = rig.http.put(f"{url}/dashboard/settings/mode", json={"value": "observe"}, headers=rig.as_owner)
                assert change.status_code == 409
            finally:
                gateway.kill()
        refresh(page)
        expect(page.locator("#mode")).to_have_text("No gateway is running")
        expect(field(page, "mode")).to_have_value("observe")
        field(page, "mode").select_option("intervene")
        expect(state(page, "mode")).to_have_text("Saved, for the next gateway that starts.")


def test_a_member_sees_the_values_in_force_and_nothing_of_the_file(rig, file, home):
    key = create_key(databases_of(home).keys, "ann")
    rig.start(keep_rounds=3)
    file.write_text('keep_rounds = "private words"\n')
    shown = rig.http.get(f"{rig.url}/dashboard/settings", headers={"x-gateway-key": key}).text
    assert 'value="3"' in shown and "private words" not in shown and str(home) not in shown
