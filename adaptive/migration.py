"""Turns a model of format version 1, which was a dump of the kernels' fields, into the present format.

It works on JSON and arrays alone, and knows the old layout by itself, so that no change to a kernel can break it.
"""

import copy
import math
from contextlib import suppress
from itertools import pairwise

import numpy as np

from .contents import Array, Arrays, Header, part, prefixed
from .description import block_names
from .provenance import Provenance

COMMANDS = "predict", "identify", "cancel", "apply", "fit"


def from_version_1(content: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    kind, header, notes = content["kind"], content["model"], dict(content["notes"])
    provenance = _taken_from(notes, kind)
    if kind == "Bank":
        model, arrays = _model(header["model"], part("model", arrays), part("members", arrays))
        header = header | {"model": model}
    elif kind == "Classifier" and "stream" in header:
        stream, arrays = _model(header["stream"], arrays, part("loop", arrays))
        header = header | {"stream": stream}
    elif kind in ("Identifier", "Predictor"):
        header, arrays = _model(header, arrays, part("loop", arrays))
    elif kind == "Network":
        loop = part("loop", arrays)
        header, arrays = header | {"learning": bool(loop)}, _Old(header, 0, 0).arrays(arrays, loop)
    elif kind in CANCELLERS:
        arrays = _canceller(kind, header["channels"], arrays)
    if provenance and kind in ("Identifier", "Bank") and type(notes.get("advance")) is int and notes["advance"] > 0:
        header = copy.deepcopy(header)
        (header["model"] if kind == "Bank" else header)["settings"]["delay"] = -notes.pop("advance")
    return {"kind": kind, "model": header, "provenance": provenance, "notes": notes}, arrays


def _taken_from(notes: Header, kind: str) -> Header:
    """The commands kept their own keys among the user's notes. Without a command's mark, all are the user's."""
    by_classify = kind == "Classifier" and all(isinstance(notes.get(key), list) for key in ("inputs", "targets"))
    if notes.get("command") not in COMMANDS and not by_classify:
        return {}
    keys = {key: key for key in ("command", "rate", "inputs", "targets", "paired")} | {"in_flight": "place"}
    taken = {}
    for old, new in keys.items():
        with suppress(KeyError, ValueError):  # a value that no command could have written is the user's too
            Provenance(**{new: notes[old]})
            taken[new] = notes.pop(old)
    return taken


# Each table maps the prefix of some old names to the new prefix and those names, as "old>new" or "same".
Renames = dict[str, tuple[str, str]]

UNITS: Renames = {"": ("units.", "input_centre input_gain output_centre output_scale")}
LOOP: Renames = {
    "": (
        "",
        "count>samples started>recording_start missing learnt filling>hold_off.start blind>hold_off.gap "
        "waited>hold_off.skipped",
    ),
    "scalers.": (
        "scaling.",
        "centre scale least most mean power reviews alarm>outliers quiet>quiet.reviews floor>quiet.least "
        "ceiling>quiet.most patience>quiet.patience",
    ),
}
PREDICTION: Renames = {
    "": ("", "pending>issued.count last twin_ready>twin.learnt"),
    "spreads.": ("errors.", "level seen>count counts>histogram mass"),
}
RADIAL: Renames = {"": ("", "age placed>centres.count last>centres.last waited>centres.since")}
MOMENTS = {"lag_1": "burg.1", "lag_2": "burg.2", "blend": "moments.a", "lately": "moments.b"}
MOMENTS |= {"plain": "moments.plain", "whitened": "moments.whitened"}
ENSEMBLE: Renames = {
    "": ("", "age repeats>rest.samples growth previews>issued.count"),
    "steady.": ("linear.", "noise>R steps>age turn>updates"),
    "tracker.": ("tracker.", "noise>R steps>age turn>updates"),
    "trainer.": ("kalman.", "noise>R steps>age past.held>replay.count past.draw>replay.seed"),
    "shelter.": ("holdover.", "occupied>active quieter paused variance>target_variance means>target_mean"),
    "shelter.rival.": ("holdover.moments.", "xx xy yy"),
    "referees.": (
        "combiner.",
        "share>a trust>b trials>comparisons slow_difference>mean.difference slow_error>mean.error "
        "offset>mean.residual residual_1>r.1 residual_2>r.2 correction_1>y_t.1 correction_2>y_t.2",
    ),
    **{f"referees.{old}.": (f"combiner.{new}.", "xx xy yy") for old, new in MOMENTS.items()},
}


def _renamed(old: Arrays, table: Renames) -> dict[str, Array]:
    return {
        new_prefix + name.split(">")[-1]: old[old_prefix + name.split(">")[0]]
        for old_prefix, (new_prefix, names) in table.items()
        for name in names.split()
    }


def _padded(count: int) -> int:
    return count + -count % 8


def _unrolled(ring: Array, first: Array, offsets: Array) -> Array:
    """The slots at these offsets from the `first`. The ring's axis follows those of `first`, which are a bank's."""
    slots = (first[..., None] + offsets) % max(ring.shape[first.ndim], 1)
    return np.take_along_axis(ring, slots.reshape(slots.shape + (1,) * (ring.ndim - slots.ndim)), first.ndim)


def _model(header: Header, arrays: Arrays, loop: Arrays) -> tuple[Header, Arrays]:
    """An identifier or a predictor. `loop` may have an axis for the members of a bank."""
    if header["settings"].get("horizon", 0) > 2**14:  # too far for the combination, which version 1 did not have
        header = header | {"settings": header["settings"] | {"combine": False}}
    if not header["channels"]:
        return header, {}
    settings, start = header["settings"], header["start"]
    horizon, taps = settings.get("horizon", 0), settings["taps"]
    oldest = settings.get("delay", 0) + (taps - 1 if isinstance(taps, int) else max(taps))
    seasonal = [-horizon % period + period for period in settings.get("season") or ()]
    old = _Old(start, horizon, max(oldest, settings.get("feedback", 0), *seasonal))
    header = header | {"fitted": start["fitted"], "history": start["history"]}
    new = dict(old.arrays(part("start", arrays), loop))
    if horizon:
        phases = header["channels"][0] - 1 - np.arange(2 * len(settings["season"] or ()))
        new["state.past"], header["unsaved"] = np.delete(new["state.past"], phases, -1), ["paths.", "errors.season."]
    return header, new


class _Old:
    """Version 1's layout of one network and its loop. `oldest` is the greatest lag."""

    def __init__(self, network: Header, horizon: int, oldest: int) -> None:
        settings, self.horizon, self.oldest = network["settings"], horizon, oldest
        self.rule, self.hidden, self.outputs = settings["rule"]["name"], settings["hidden"], settings["outputs"]
        self.context = self.hidden[0] if settings["recurrent"] else 0
        self.inputs = settings["inputs"] + self.context
        blocks, start = list[Array](), 0
        for inputs, units in pairwise((self.inputs, *self.hidden)):  # a row for each input, and then the biases
            grid = start + np.arange((inputs + 1) * _padded(units)).reshape(inputs + 1, -1)
            blocks, start = [*blocks, grid[:-1, :units].T, grid[-1, :units]], start + grid.size
        last, outer = (self.hidden or [0])[-1], _padded(self.inputs)
        grid = start + np.arange(self.outputs * (outer + _padded(last) + 8)).reshape(self.outputs, -1)
        blocks += [grid[:, outer : outer + last], grid[:, : self.inputs], grid[:, -8]]
        self.places = dict(zip(block_names(len(self.hidden)), blocks, strict=True))

    def arrays(self, start: Arrays, loop: Arrays) -> Arrays:
        """The description is that of the network it started from: `state` has all that it has learnt since."""
        ends = np.cumsum([places.size for places in self.places.values()])[:-1]
        new = _renamed(start, UNITS) | {"context": start["context"]}
        for name in "weights", "free":
            blocks = zip(self.places.items(), np.split(start[name], ends), strict=True)
            new |= {f"{name}.{block}": flat.reshape(places.shape) for (block, places), flat in blocks}
        if not loop:
            return new
        for name in [name for name in new if not name.startswith("free.")]:
            new[name] = np.broadcast_to(new[name], loop["count"].shape + new[name].shape)
        rule = self.learner(part("learner", loop), start["free"])
        return new | prefixed("state", self.loop(loop) | prefixed("rule", rule))

    def blocks(self, laid_out: Array) -> dict[str, Array]:
        return {name: laid_out[..., places] for name, places in self.places.items()}

    def loop(self, old: Arrays) -> dict[str, Array]:
        new, head = _renamed(old, LOOP), old["history.head"]
        lines = old["history.samples"][..., :-8].reshape(*old["scalers.scale"].shape, 2, -1)[..., 0, :].swapaxes(-1, -2)
        new["delay_line"] = _unrolled(lines, head, np.arange(max(32, self.horizon + self.oldest))[::-1])
        if self.context:
            contexts = old["history.contexts"][..., : self.context]
            new["contexts"] = _unrolled(contexts, head, np.arange(-1, self.horizon)[::-1])
        if self.horizon:
            new |= _renamed(old, PREDICTION)
            for name, ring in ("issued.forecasts", old["issued"]), ("issued.error_levels", old["levels"]):
                new[name] = _unrolled(ring, old["due"], np.arange(self.horizon))
            new["errors.largest"] = 256 * new["errors.level"]  # the top of the histogram
            past = old.get("past", np.empty((*head.shape, 0, lines.shape[-1])))
            new["past"] = _unrolled(past, old["count"], np.arange(past.shape[-2]))
        if twin := part("twin.function", old):
            new |= prefixed("twin.weights", self.blocks(twin["layers.weights"]))
            new |= prefixed("twin", _renamed(twin, UNITS))
            new["twin.context"] = twin["row"][..., self.inputs - self.context : self.inputs]
        return new

    def network(self, old: Arrays) -> dict[str, Array]:
        new, start = self.blocks(old["weights"]), 0
        if "waiting" in old:  # the last update of the hidden layers may be still to be made
            waiting, moves, inputs = old["waiting"][..., None, None], old["moves"], old["last_row"]
            for layer, units in enumerate(self.hidden if "upper_moves" in old else self.hidden[:1], 1):
                weights = new[f"W{layer}"]
                weights += waiting * moves[..., :units, None].astype(float) * inputs[..., None, : weights.shape[-1]]
                inputs, start = old.get("last_activity", inputs)[..., start:], start + _padded(units)
                moves = old.get("upper_moves", moves)[..., start:]
        if "placed" in old:
            new |= _renamed(old, RADIAL)
        if self.context:
            stride, (unit, column, member) = _padded(self.context), np.ogrid[: self.context, : self.inputs + 1, :16]
            places = (column * stride + (unit & -8)) * min(stride, 16) + member * 8 + unit % 8
            new["trace"] = old["trace"][..., places[..., : self.context]]
        return new

    def learner(self, old: Arrays, free: Array) -> dict[str, Array]:
        new = prefixed("network", network := self.network(part("net", old)))
        good, lead = {name: network[name] for name in self.places}, network["c"].shape[:-1]
        if self.rule == "rls":  # P was in the order of the weights in memory
            places = np.concatenate([places.ravel() for places in self.places.values()])[free]
            size = old["covariance"].shape[-2]
            ranks = places.argsort().argsort()
            ranks = ranks[ranks < size]
            new |= {"P": old["covariance"][..., ranks[:, None], ranks], "u": np.zeros((*lead, 1, size))}
            new["largest_variance"] = old["largest"]
        elif self.rule == "kalman":
            new |= self.ensemble(old, int(free.sum()) if self.hidden else 1)
            a, b = new["combiner.a"][..., None], new["combiner.b"][..., None]
            mixed = a * np.concatenate([good["A"], good["c"][..., None], good["V"]], -1) + b * new["tracker.w"]
            mixed[..., : self.inputs + 1] += (1 - a) * new["linear.w"]
            good |= {"A": mixed[..., : self.inputs], "c": mixed[..., self.inputs], "V": mixed[..., self.inputs + 1 :]}
        else:
            good = self.blocks(old["good"])
            new |= prefixed("velocity", self.blocks(old["velocity"]) if old["velocity"].size else {})
        limits = {"error_limit": old.get("calm", np.full(lead, 4.0)), "alarm": old.get("upset", np.zeros(lead, int))}
        return new | prefixed("checkpoint", prefixed("weights", good) | limits)

    def ensemble(self, old: Arrays, size: int) -> dict[str, Array]:
        new = _renamed(old, ENSEMBLE) | prefixed("initial", self.blocks(old["good"]))
        new |= prefixed("kalman.network", self.network(part("trainer.net", old)))
        new["kalman.replay.rows"] = old["trainer.past.records"][..., : old["trainer.past.held"].max(), :]
        new["rest.regressor"] = old["moved"][..., :-8]
        new["issued.parts"] = _unrolled(old["issued"], old["due"], np.arange(self.horizon))
        for name, own, widest in ("linear", "steady", 1032), ("tracker", "tracker", 96):
            new[f"{name}.w"] = weights = old[f"{own}.weights"][..., :-8].reshape(*old[f"{own}.noise"].shape, -1)
            new |= prefixed(name, _covariance(part(f"{own}.covariance", old), weights.shape[-1], widest, 1))
        full = min(1024, int(440 * self.outputs**0.5))
        widest = full if size <= full else max(16, 40_000 // size)
        return new | prefixed("kalman", _covariance(part("trainer.covariance", old), size, widest, 2))


def _covariance(old: Arrays, size: int, widest: int, downdates: int) -> Arrays:
    """It was kept in equal blocks, each row as far as the end of the eight entries that hold its diagonal."""
    block, rows = _padded(math.ceil(size / math.ceil(size / widest))), np.arange(size)[:, None]
    lengths = (np.arange(size) % block | 7) + 1
    columns = rows - rows % block + np.arange(min(block, size))
    lower, left = np.maximum(rows, columns).clip(max=size - 1), np.minimum(rows, columns) % block
    entries = np.where(columns < size, old["entries"][..., (lengths.cumsum() - lengths)[lower] + left], 0.0)
    return {"P": entries, "u": old["pending"].reshape(*entries.shape[:-2], 2, -1)[..., :downdates, :size]}


# The cancellers.

NORMALISER = (
    "centre>offset unit>scale level last least_step missing seen>averaged still>flat adrift>jumped faint>below "
    "wild>above"
)
ECHO: Renames = {
    "": ("", "count>samples unfit>invalid stale>new_recording last_far last_mic last_echo far_side>far_sign"),
    "reference.": ("reference.", NORMALISER),
    "signal.": ("signal.", NORMALISER),
    "guard.": ("limiter.", "offset overlap>slow_dy power>slow_yy mic_now>quick_dd estimate_now>quick_yy"),
    "rumble.": ("rumble.", "offset subsonic power detector.band detector.low remover.band remover.low"),
    "far.": ("far.", "delay spectra>X"),
    "search.": ("search.", "agreement>C scores peak last_found held"),
    "room.": ("", "mix lead gap>distance leads gaps>distances benefit blocks"),
    "room.steady.": ("foreground.", "weights>W variances>P noise>Psi"),
    "room.agile.": ("background.", "weights>W variances>P noise>Psi"),
    "room.prior.": ("process_noise.", "loudest profile energies far_level error_level"),
    "room.clock.": ("clock.", "skew usual>mean_skew"),
}
HUM: Renames = {
    "": (
        "",
        "count>samples position>theta stride unfit>invalid whole>last_valid pending>pending_phase absence "
        "phasors rotations weights>w rising falling first_half",
    ),
    "signal.": ("signal.", NORMALISER),
    "mains.": ("phase.", "offset slope restlessness>q trend>mean_innovation last>last_innovation covariance>P"),
    "comb.": ("search.", "bearings>mean_phasors"),
    "slips.": ("slips.", "matches>coherence"),
    "harmonics.": (
        "harmonics.",
        "amplitudes>a variances>P noise>R bearings>mean_phasors biases swell>gain_variance begun",
    ),
}


def _canceller(kind: str, channels: int, arrays: Arrays) -> Arrays:
    migrated: dict[str, Array] = {}
    for channel in range(channels):
        old = {"far_side": np.zeros(()), "absence": np.zeros(())}  # the earliest files lack these
        old |= part(str(channel), arrays)
        migrated |= prefixed(str(channel), CANCELLERS[kind](old))
    return migrated


def _complex(split: Array) -> Array:
    """From rows of real parts and then imaginary parts."""
    real, imaginary = np.split(split, 2, axis=-1)
    numbers = real.astype(np.complex64)
    numbers.imag = imaginary
    return numbers


def _echo(old: Arrays) -> Arrays:
    new, block, filled = _renamed(old, ECHO), len(old["mic"]), int(old["filled"])
    new["far.X"] = np.roll(new["far.X"], -int(old["far.head"]), axis=0)[:0:-1]  # the head's row held nothing yet
    new["far.last_block"], far = np.split(old["far.frame"], 2)
    new["unfinished_block"] = np.stack([far, old["mic"]])[:, :filled]
    new["search.C"] = _complex(new["search.C"])

    # Bin j held sum_k x[k] exp(i pi (4 r + 1) k / (2 block)), where r is j with its bits reversed.
    odd = 4 * np.arange(block).reshape([2] * (block.bit_length() - 1)).T.ravel() + 1
    order = np.argsort(np.minimum(odd, 4 * block - odd))
    for name in "far.X", "foreground.W", "background.W":
        spectra = _complex(new[name])
        new[name] = np.where(odd < 2 * block, spectra.conj(), spectra)[..., order]
    powers = "foreground.P foreground.Psi background.P background.Psi process_noise.far_level process_noise.error_level"
    return new | {name: new[name][..., order] for name in [*powers.split(), "leads", "distances"]}


def _hum(old: Arrays) -> Arrays:
    new, harmonics = _renamed(old, HUM), len(old["first_half"])
    new["phase.P"] = new["phase.P"].reshape(3, 3)
    new["search.mean_phasors"] = new["search.mean_phasors"].reshape(-1, len(new["slips.coherence"]))
    return new | {name: _complex(new[name])[:harmonics] for name in ("phasors", "rotations", "w", "rising", "falling")}


CANCELLERS = {"EchoCanceller": _echo, "HumCanceller": _hum}
