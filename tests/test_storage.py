"""Saved files: what they hold, and how damage is met."""

import json

import numpy as np
import pytest

from adaptive import LMS, Identifier, load


@pytest.fixture
def saved(tmp_path):
    model, x = Identifier([0, 2], hidden=3, rule="rls"), np.random.default_rng(0).standard_normal(300)
    model.process(x, np.tanh(x))
    model.notes["rate"] = 8000
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, header=(), **arrays):
    with np.load(path) as archive:
        contents = {**archive, **arrays}
    text = json.dumps({**json.loads(contents["header"].tobytes()), **dict(header)})
    np.savez(path, **{**contents, "header": np.frombuffer(text.encode(), np.uint8)})


def test_settings_and_notes_come_back(saved):
    model = load(saved)
    assert (model.settings["taps"], model.settings["hidden"], model.samples) == ([0, 2], [3], 300)
    assert model.notes == {"rate": 8000}


def test_a_rule_keeps_its_settings_and_the_file_its_name(tmp_path):
    Identifier(rule=LMS(rate=0.003, momentum=0.2)).save(tmp_path / "plain")
    assert load(tmp_path / "plain").network.rule == LMS(rate=0.003, momentum=0.2)


def test_a_damaged_file_is_refused_or_loads_unharmed(saved):
    whole, weights, random = saved.read_bytes(), load(saved).network.weights, np.random.default_rng(0)
    for length in [0, 3, len(whole) // 2, len(whole) - 5]:
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            load(saved)
    for at in random.integers(len(whole), size=60):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert np.array_equal(load(saved).network.weights, weights)  # the byte was one that zip ignores
        except ValueError as error:
            assert "damaged" in str(error)


def test_an_edited_file_is_refused(saved):
    rewrite(saved, **{"loop.history.head": np.array(10**9)})
    with pytest.raises(ValueError, match="checksum"):
        load(saved)


def test_a_newer_file_is_refused(saved):
    rewrite(saved, {"version": 99})
    with pytest.raises(ValueError, match=r"newer format version 99.*upgrade"):
        load(saved)


@pytest.mark.parametrize("contents", [{"weights": np.ones(3)}, {"header": np.array([{}], object)}])
def test_a_foreign_file_is_refused(tmp_path, contents):
    np.savez(tmp_path / "other.npz", **contents)
    with pytest.raises(ValueError, match="not a model saved by adaptive-streams"):
        load(tmp_path / "other.npz")


def test_a_failed_save_leaves_the_old_file(saved):
    before, model = saved.read_bytes(), load(saved)
    model.notes["bad"] = object()
    with pytest.raises(TypeError):
        model.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
