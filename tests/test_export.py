import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import series
from numpy.testing import assert_allclose

from adaptive import Bank, Identifier, Network, Predictor
from adaptive.cli import main
from adaptive.export import export
from streams import TappedDelayLine

needs_c = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"]


def run_c(header, rows, step, outputs=1, name="plant", start=""):
    """Compile the header, and run the statement `step` on each row `in`, to give `out`."""
    program = f"""
        #include "{name}.h"
        #include "{name}.h"
        #include <stdio.h>
        int main(void) {{
            double in[{rows[0].size}], out[{outputs}];
            {name}_state s;
            {name}_init(&s);
            {start}
            while (fread(in, sizeof in, 1, stdin)) {{ {step}; fwrite(out, sizeof out, 1, stdout); }}
            return 0;
        }}
    """
    folder = header.parent
    header.rename(folder / f"{name}.h")
    (folder / "main.c").write_text(program)
    subprocess.run(["cc", *STRICT, "-O1", "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    result = subprocess.run([folder / "main"], input=rows.tobytes(), capture_output=True, check=True)
    return np.frombuffer(result.stdout).reshape(len(rows), outputs).squeeze()


def run_onnx(path, rows):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(path, full_check=True)
    return runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"rows": rows})[0].squeeze()


def system(*channels, seed=0):
    x = np.random.default_rng(seed).standard_normal((600, *channels))
    return 3 * x + 1, 5 * np.tanh(x + 0.5 * np.roll(x, 1, axis=0)) - 2


def trained(model, *record):
    model.process(*record)
    model.reset()
    return model


@pytest.fixture
def header(tmp_path):
    return tmp_path / "plant.h"


@needs_c
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden": 0},
        {"feedback": 2, "delay": 3},
        {"taps": [0, 47, 1], "hidden": (4, 3, 2), "activation": "sigmoid"},
        {"activation": "relu", "bypass": False},
        {"activation": "sign"},
        {"activation": "rbf", "hidden": (3, 2)},
        {"recurrent": True, "feedback": 1, "hidden": (3, 2)},
        {"hidden": 0, "rule": "rls", "scale": False, "bias": False},
    ],
    ids=str,
)
def test_the_header_computes_an_identifiers_free_run_through_gaps(header, settings):
    model = trained(Identifier(**{"taps": 4, "hidden": 3} | settings), *system())
    export(model, header)
    x, _ = system(seed=1)
    x[[0, 50, 51, 300]] = np.nan, np.inf, np.nan, -np.inf
    assert_allclose(run_c(header, x, "out[0] = plant_step(&s, in[0])"), model.process(x), atol=1e-9)


def test_each_file_states_the_delay_that_its_model_has(tmp_path, header):
    model = trained(Identifier(2, 3, delay=30), *system())
    export(model, header)
    assert "is 30 samples old" in header.read_text()
    export(model, tmp_path / "plant.onnx")
    assert "x, each at the lags [30, 31]" in pytest.importorskip("onnx").load(tmp_path / "plant.onnx").doc_string


@needs_c
def test_the_header_takes_several_channels_and_measured_feedback(header):
    x, y = system(3)
    y = y[:, :2]
    model = trained(Identifier(3, 3, 2), x, y)
    export(model, header)
    result = run_c(header, np.hstack([x, y]), "plant_step(&s, in, out); plant_measure(&s, in + 3)", 2)
    assert_allclose(result, model.process(x, y, learn=False), atol=1e-9)


@needs_c
@pytest.mark.parametrize("precision", ["single", "double"])
def test_an_offset_of_a_billion_survives_in_the_header(header, precision):
    x, y = (signal + 1e9 for signal in system())
    model = trained(Identifier(4, 3, 1), x, y)
    export(model, header, precision)
    assert_allclose(run_c(header, x, "out[0] = plant_step(&s, in[0])"), model.process(x), rtol=0, atol=1e-3)


@needs_c
@pytest.mark.parametrize("copy_every", [1, 250])
def test_the_header_forecasts_as_a_frozen_predictor_does_through_gaps(header, copy_every):
    _, y = system()
    model = trained(Predictor(4, 3, 3, copy_every=copy_every), y)
    export(model, header)
    y[[1, 100, 101, 102, 103, 104]] = np.nan
    assert_allclose(run_c(header, y, "out[0] = plant_step(&s, in[0])"), model.process(y, learn=False), atol=1e-9)


@needs_c
def test_the_header_keeps_the_seasons_phase_from_where_its_clock_is_set(header):
    known, y = system(2)
    model = Predictor(2, 2, 3, season=(5, 7))
    model.process(y[:303], known[:303])
    export(model, header)
    rows, step = np.hstack([y, known])[303:], "plant_step(&s, in, in + 2, out)"
    result = run_c(header, rows, step, 2, start="plant_set_clock(&s, 303);")
    assert_allclose(result[14:], model.process(y[303:], known[303:], learn=False)[14:], atol=1e-9)


def combined(kind, settings):
    """A predictor of two series, and later data that goes far past the range that it learnt."""
    x = np.c_[kind(np.random.default_rng(0), 1800, 12), series.walk(np.random.default_rng(1), 1800, 12)]
    model = trained(Predictor(hidden=3, **settings), x[:1200])
    return model, x[1200:] * np.r_[np.ones(300), np.linspace(1, 3, 300)][:, None]


COMBINED = pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (series.clouds, {"horizon": 6, "season": 12}),
        (series.saturating, {"taps": [2, 5], "horizon": 30, "season": (36, 12)}),
        (series.counter, {"horizon": 2}),
        (lambda *_: np.full(1800, 7.0), {"taps": 3}),
    ],
)


@needs_c
@COMBINED
def test_the_header_combines_as_a_frozen_predictor_does(header, kind, settings):
    model, later = combined(kind, settings)
    export(model, header)
    model.reset(5 * bool(model.seasons))
    later[[0, 50, 51], 0], start = np.nan, "plant_set_clock(&s, 5);" * bool(model.seasons)
    result = run_c(header, later, "plant_step(&s, in, out)", 2, start=start)
    assert_allclose(result, model.process(later, learn=False), atol=1e-8)


@COMBINED
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-8), ("single", 2e-3)])
def test_the_graph_combines_as_a_frozen_predictor_does(tmp_path, kind, settings, precision, tolerance):
    (model, later), runtime = combined(kind, settings), pytest.importorskip("onnxruntime")
    export(model, tmp_path / "model.onnx", precision)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    lags = json.loads(session.get_modelmeta().custom_metadata_map["row"])[-1]["lags"]
    angles = [2 * np.pi * (np.arange(600) + model.horizon) / period for period in model.seasons]
    taps = [TappedDelayLine(lags).process(own) for own in later.T]
    rows = np.column_stack([*(wave(own) for own in angles for wave in (np.sin, np.cos)), *taps])
    (result,) = session.run(None, {"rows": rows.astype(np.float32 if precision == "single" else float)})
    assert_allclose(result[200:], model.process(later, learn=False)[200:], atol=tolerance)


@needs_c
def test_pruned_taps_leave_the_header(header):
    x = np.random.default_rng(0).standard_normal(2000)
    model = Identifier(64, 0).fit(x, np.roll(x, 2) - 0.5 * np.roll(x, 9) + 0.01 * np.cos(x * 1e3), prune=True)
    model.reset()
    export(model, header)
    assert "row[64]" not in header.read_text()
    assert_allclose(run_c(header, x, "out[0] = plant_step(&s, in[0])"), model.process(x), atol=1e-9)


@needs_c
def test_the_header_suits_a_double_of_32_bits_and_its_tables_can_be_placed(header):
    export(trained(Identifier(4, 3, 1), *system()), header)
    # These are an AVR's limits.
    header.with_name("float.h").write_text("#define DBL_MAX 3.40282347e38\n#define DBL_MAX_10_EXP 38\n")
    line = ["cc", "-xc", "-I.", "-Dplant_STORAGE=volatile", header.name]
    text = subprocess.run([*line, "-E", "-P"], cwd=header.parent, capture_output=True, text=True, check=True).stdout
    assert text.count("static const volatile") == header.read_text().count("static const") > 0
    assert "e+150" not in text and "< 3.40282347e38" in text


def random_network(hidden=(4, 3), activation="tanh"):
    network, rng = Network(3, hidden, 2, activation=activation), np.random.default_rng(0)
    network.weights = rng.standard_normal(network.weights.size)
    network.units = [1.0, -2.0, 0.0], [0.5, 0.2, 1.0], [10.0, 0.0], [2.0, 3.0]
    return network


@needs_c
@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("my plant-2.v1", "my_plant_2_v1"),
        ("2nd", "model_2nd"),
        ("int", "int"),
        ("__x", "x"),
        ("données", "donnees"),
        ("模型", "model"),
        pytest.param('a"*\\\n$#b', "a_b", marks=pytest.mark.skipif(sys.platform == "win32", reason="no such name")),
    ],
)
def test_no_file_name_or_column_name_breaks_the_header(tmp_path, stem, name):
    network, (rows, _) = random_network(), system(3)
    network.provenance.inputs = ["*/ #error", "a\\", "??/\n$"]
    rows[5, 1] = np.nan
    export(network, tmp_path / f"{stem}.h")
    assert_allclose(run_c(tmp_path / f"{stem}.h", rows, f"{name}_step(&s, in, out)", 2, name), network(rows), atol=1e-9)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "sign", "relu"])
@pytest.mark.parametrize("hidden", [0, (4, 3)])
@pytest.mark.parametrize(("precision", "dtype", "error"), [(None, "float32", 1e-4), ("double", "float64", 1e-9)])
def test_onnx_computes_the_network(tmp_path, hidden, activation, precision, dtype, error):
    network, rows = random_network(hidden, activation), system(3)[0].astype(dtype)
    rows[5, 1] = np.nan
    export(network, tmp_path / "plant.onnx", precision)
    assert_allclose(run_onnx(tmp_path / "plant.onnx", rows), network(rows), atol=error)


def test_onnx_takes_the_rows_that_its_metadata_describes_even_on_a_large_offset(tmp_path):
    x, y = system(2)
    x = (x + 1e6).astype(np.float32)
    model = trained(Identifier([0, 1, 5], 3, 2, delay=1), x, y)
    export(model, tmp_path / "plant.onnx")
    facts = {
        entry.key: entry.value for entry in pytest.importorskip("onnx").load(tmp_path / "plant.onnx").metadata_props
    }
    signals = {"x": x, "y": y}
    rows = np.hstack(
        [TappedDelayLine(line["lags"]).process(signals[line["signal"]]) for line in json.loads(facts["row"])]
    )
    expected = model.process(x, y, learn=False)
    assert_allclose(run_onnx(tmp_path / "plant.onnx", rows.astype(np.float32))[6:], expected[6:], atol=1e-3)


def test_the_command_exports_one_member_of_a_bank(tmp_path, header, capsys):
    bank, saved = Bank(Identifier(4, 3), 2), str(tmp_path / "bank.npz")
    bank.process(*system(2))
    bank.save(saved)
    assert main(["export", saved, "-o", str(header)]) == 2
    assert "--member 1 to 2" in capsys.readouterr().err
    assert main(["export", saved, "-o", str(header), "--member", "2"]) == 0
    written = header.read_text()
    export(bank[1], header)
    assert written == header.read_text()


@pytest.mark.parametrize(
    ("model", "file", "message"),
    [
        (Identifier, "plant.h", "learnt nothing"),
        (dict, "plant.h", "got a dict"),
        (random_network, "plant.c", r"\.h or \.onnx"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path, model, file, message):
    with pytest.raises(ValueError, match=message):
        export(model(), tmp_path / file)
    assert not list(tmp_path.iterdir())


def test_the_graph_computes_radial_units(tmp_path):
    model, rows = trained(Identifier(4, (3, 2), activation="rbf"), *system()), system(4)[0]
    export(model, tmp_path / "plant.onnx", "double")
    assert_allclose(run_onnx(tmp_path / "plant.onnx", rows), model.network(rows), atol=1e-9)


def test_the_graph_of_a_recurrent_model_is_one_step_that_passes_its_context_on(tmp_path):
    model, rows = trained(Identifier(4, (3, 2), recurrent=True), *system()), system(4)[0][:50]
    export(model, tmp_path / "plant.onnx", "double")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "plant.onnx")
    context = np.array([json.loads(session.get_modelmeta().custom_metadata_map["context"])])
    for row, expected in zip(rows, model.network(rows), strict=True):
        output, context = session.run(None, {"rows": row[None], "context": context})
        assert output.item() == pytest.approx(expected, abs=1e-9)
