import pytest

from streams.atomic import atomic_path


def test_the_old_file_stays_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o640)
    with atomic_path(path) as temporary:
        temporary.write_text("new")
        assert (path.read_text(), temporary.suffix) == ("old", ".csv")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_a_failure_leaves_nothing_behind(tmp_path):
    with pytest.raises(ZeroDivisionError), atomic_path(tmp_path / "out.csv") as temporary:
        temporary.write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_a_missing_folder_is_reported_under_the_name_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.csv"), atomic_path(tmp_path / "no" / "out.csv"):
        pass
