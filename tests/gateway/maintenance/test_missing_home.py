import pytest

from archive.sql import StorageError
from gateway.storage.databases import in_files


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "export",
        "archive list",
        "archive cleanup --apply",
        "ledger reset --apply",
        "config unset mode",
        "config reset",
    ],
)
def test_a_command_with_nothing_to_store_makes_no_home(cli, home, command):
    done = cli(*command.split())
    assert (done.returncode, done.stderr, home.exists()) == (0, "", False)


def test_a_reader_sees_the_database_once_another_has_made_it(home):
    reader, count = in_files(home).archive, "SELECT COUNT(*) FROM holds"
    assert reader.query(count) == [(0,)]
    in_files(home).archive.write([("INSERT INTO holds VALUES (?, ?, ?)", [("local", "cv_1", "rc_1")])])
    assert reader.query(count) == [(1,)]


def test_a_home_that_is_a_file_is_not_taken_for_an_empty_one(home):
    home.touch()
    with pytest.raises(StorageError):
        in_files(home).ledger.query("SELECT 1")


def test_a_date_beyond_the_calendar_is_refused(cli):
    assert cli("report", "--since", "9999-12-31T23:59:59-10:00").returncode == 2
