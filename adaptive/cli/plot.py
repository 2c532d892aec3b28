"""The figure of a run: signal and estimate, the learning curve against the baselines, and the error's spectrum."""

import re
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from adaptive.cli.report import LABELS, LAST_SEASON, LAST_VALUE, LINEAR, MODEL, Report
from adaptive.cli.scales import Scale, beyond, bounds_of, isolated, note
from adaptive.cli.tasks import Outcome
from streams.atomic import atomic_path
from streams.clock import cells
from streams.meters import ErrorMeter, Trace, decibels
from streams.outliers import is_spiky
from streams.recording import Pair, Recording

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SIGNAL, ERROR = "#9a9a9a", "#d55e00"
COLOURS = {MODEL: "#0072b2", LINEAR: "#e69f00", LAST_VALUE: "#009e73", LAST_SEASON: "#cc79a7"}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.xmargin": 0,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.4,
    "pdf.fonttype": 42,
    "savefig.dpi": 170,
    "text.parse_math": False,  # a dollar sign in a column's name is a dollar sign
}
_TARGET, _ESTIMATE, _ERROR = range(3)  # the rows of the trace
_DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 3, "markeredgewidth": 0}
_FEWEST = 8  # values of the target in a close-up


Future = tuple[Pair, Outcome] | None  # the rows past the end of a forecast series


def draw(path: str, report: Report, meter: ErrorMeter, trace: Trace, recording: Recording, future: Future) -> None:
    """Panels (a), (b) and (d) show the first series; (c) is over all of them."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 7.2), layout="constrained")
        axes = figure.subplot_mosaic("aa;bb;cd" if report.scores else "aa;bb;dd")
        panels = _Panels(report, trace)
        panels.whole(axes["a"])
        panels.close_up(axes["b"], future)
        if recording.time_names and not (recording.live or report.rate):
            _show_times([axes["a"], axes["b"]], recording, trace.samples, future)
        if report.scores:
            panels.learning(axes["c"], meter)
        panels.spectra(axes["d"])
        for letter, panel in zip("abcd", (axes[key] for key in sorted(axes)), strict=False):
            panel.set_title(f"({letter}) {panel.get_title('left')}")
        figure.suptitle(report.title, fontweight="bold", wrap=True)
        with atomic_path(path) as temporary:
            figure.savefig(temporary, format=Path(path).suffix[1:].lower())


def _path(future: Outcome) -> np.ndarray:
    """The first series' forecasts, lows and highs, from its last value on."""
    rows = np.hstack(future.columns)
    rows = rows if future.begun is None else np.vstack([future.begun, rows])
    return rows[:, :: rows.shape[1] // 4].T[1:]


def _show_times(panels: list[Axes], recording: Recording, samples: int, future: Future) -> None:
    """Label the ticks with the times of their rows, as typed."""
    ticks = [np.unique(np.linspace(*panel.get_xlim(), 7).round().astype(int)).tolist() for panel in panels]
    times = recording.times_at(row for own in ticks for row in own if row < samples)
    if future and future[0].times is not None:
        later = (row for own in ticks for row in own if 0 <= row - samples < len(future[0]))
        times |= {row: cells(future[0].times, row - samples) for row in later}
    for panel, own in zip(panels, ticks, strict=True):
        rows = [row for row in own if any(times.get(row, ()))]
        panel.set_xticks(rows, [re.sub(r"[ T](?=\d+:)", "\n", " ".join(times[row])[:40]) for row in rows])
        panel.set_xlabel(", ".join(name for name in recording.time_names if not name.isdecimal())[:80] or "time")


class _Panels:
    def __init__(self, report: Report, trace: Trace) -> None:
        self._report, self._trace = report, trace
        self._rate = report.rate or 1
        self._time = "time (s)" if report.rate else "sample"
        self._unit = "amplitude" if report.rate else report.names[0][:40]
        self._cleaning = report.cleaning
        estimate = "forecast" if report.command == "predict" else "estimate"
        target = _TARGET, "noisy" if self._cleaning else "actual", SIGNAL
        result = (_ERROR, "clean", COLOURS[MODEL]) if self._cleaning else (_ESTIMATE, estimate, COLOURS[MODEL])
        self._shown = [target, result] if report.scores else [result]
        self._error = [(_ERROR, "error", ERROR)] if report.scores and not self._cleaning else []
        self._starts, low, high = trace.envelope()
        self._zigzags = np.stack([low, high], axis=2).reshape(len(low), -1)
        self._bounds = bounds_of(*self._zigzags)

    def whole(self, axes: Axes) -> None:
        """Each signal's range over short spans, so that hours of audio show every peak."""
        scale, times, (least, most) = Scale(axes), self._starts.repeat(2) / self._rate, self._bounds[_TARGET]
        near_zero = max(least, -most) < 2 * (most - least)  # or else the error's axis would flatten the signal
        for row, label, colour in self._shown + self._error * bool(near_zero):
            zigzag = self._zigzags[row]
            scale.plot(times, zigzag, self._bounds[row], color=colour, label=label, linewidth=0.6, alpha=0.85)
            self._dots(axes, times, row, zigzag, isolated(zigzag[::2]).repeat(2) | self._spikes(row, zigzag))
        scale.finish()
        self._label(axes, "The whole run", self._time, self._unit)

    def _spikes(self, row: int, values: np.ndarray) -> np.ndarray:
        """Where a target that is mostly at rest is not. Its error is the same spikes, and would cover them."""
        usual = self._usual(row, values)
        if row != _TARGET or self._report.rate or self._cleaning or not (usual.size and is_spiky(usual)):
            return np.zeros(len(values), bool)
        return np.abs(values - np.median(usual)) > np.ptp(usual) / 10

    def _usual(self, row: int, values: np.ndarray) -> np.ndarray:
        return values[np.isfinite(values) & ~beyond(values, self._bounds[row])]

    def _dots(self, axes: Axes, times: np.ndarray, row: int, values: np.ndarray, which: np.ndarray) -> None:
        if (which := which & ~beyond(values, self._bounds[row])).any():
            colour = "0.3" if row == _TARGET else axes.lines[-1].get_color()
            axes.plot(times[which], values[which], color=colour, zorder=4 if row == _TARGET else 2, **_DOTS)

    def close_up(self, axes: Axes, future: Future) -> None:
        path = _path(future[1]) if future else np.empty((3, 0))
        ahead, begun = path.shape[1], path.shape[1] - len(future[0]) if future else 0
        length = 1000 if self._report.rate or self._cleaning else max(8 * ahead, 120) if future else 400
        backwards = self._trace.latest[_TARGET, ::-1]
        for rare in (
            np.flatnonzero(np.isfinite(backwards))[:_FEWEST],
            np.flatnonzero(self._spikes(_TARGET, backwards))[:1],
        ):
            length = max(length, int(1.05 * rare.max(initial=0)) + 1)  # far enough back to show something
        latest = self._trace.latest[:, -length:].copy()
        latest[_ESTIMATE, max(1, latest.shape[1] - begun) :] = np.nan  # those are drawn as the future
        times = np.arange(self._trace.samples - latest.shape[1], self._trace.samples) / self._rate
        scale = Scale(axes)
        for row, label, colour in self._shown:
            width = 2.4 if row == _TARGET and not self._cleaning else 1.0
            scale.plot(times, latest[row], self._bounds[row], color=colour, label=label, linewidth=width)
            self._dots(axes, times, row, latest[row], isolated(latest[row]))
        clean = self._usual(_ERROR, latest[_ERROR])
        if self._cleaning and not self._report.rate and clean.size and (size := np.ptp(clean)):
            axes.set_ylim(clean.min() - 0.3 * size, clean.max() + 0.3 * size)  # the clean one may be far smaller
        title = f"The last {latest.shape[1]:,} samples"
        if ahead and not self._report.rate:
            newest = latest[_TARGET, max(0, latest.shape[1] - begun - 1)]
            self._future(axes, scale, np.c_[np.full(3, newest), path], self._trace.samples - begun - 1)
            title += ", and the forecast past them"
        scale.finish()
        self._label(axes, title, self._time, self._unit)

    def _future(self, axes: Axes, scale: Scale, path: np.ndarray, start: int) -> None:
        forecast, low, high = path
        times, bounds = start + np.arange(len(forecast)), self._bounds[_ESTIMATE]
        for edge in low, high:
            scale.plot(times, edge, bounds, color=ERROR, label="_interval", linewidth=0)
        scale.plot(times, forecast, bounds, color=ERROR, label="future")
        axes.fill_between(times, low.clip(*bounds), high.clip(*bounds), color=ERROR, alpha=0.25, linewidth=0)
        if not beyond(forecast[-1], bounds):
            axes.plot(times[-1], forecast[-1], "o", color=ERROR, markersize=3, clip_on=False)

    def learning(self, axes: Axes, meter: ErrorMeter) -> None:
        middles, curves = meter.curves(int(np.clip(meter.samples // 100, 4, 60)))
        scale, own = Scale(axes, " dB"), curves[MODEL][np.isfinite(curves[MODEL])]
        # A constant stretch has no error, and a glitch a huge one: neither should set the scale.
        typical = np.median(own) if own.size else 0
        bounds = min(decibels(0.0) + 1, typical), np.clip(typical, 0, 30) + 15
        for name, curve in curves.items():
            if (scored := ~np.isnan(curve)).any():
                style: dict[str, Any] = {"linewidth": 1.7, "zorder": 3} if name == MODEL else {}
                style |= {"color": COLOURS[name], "label": LABELS[name], "marker": "o" * int(scored.sum() == 1)}
                scale.plot(middles[scored] / self._rate, curve[scored], bounds, **style)
        axes.axvspan(meter.scored_from / self._rate, meter.samples / self._rate, color="0.95", zorder=0)
        axes.set_xlim(0, meter.samples / self._rate)
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + (0.35 if len(axes.lines) > 3 else 0.2) * (high - low))  # room for the legend
        scale.finish()
        quantity = "left of the noisy signal" if self._cleaning else "error / variance"
        self._label(axes, "Learning curve (scored where shaded)", self._time, f"{quantity} (dB)", inside=True)

    def spectra(self, axes: Axes) -> None:
        frequencies, power = self._trace.spectra(self._bounds)
        for row, label, colour in self._shown[:1] + (self._error or self._shown[1:]):
            density = np.where(power[row, 1:] > 0, decibels(power[row, 1:] / self._rate), np.nan)
            axes.plot(frequencies[1:] * self._rate, density, color=colour, label=label)
        if self._cleaning and self._rate >= 8000 and len(frequencies) > 2:
            axes.set_xscale("log")  # hum and rumble lie in the lowest hundredth of a sound's band
            axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        unit = "Hz" if self._report.rate else "cycles a sample"
        if not np.array_equal(power, self._trace.spectra()[1], equal_nan=True):
            note(axes, "without what is off scale")
        self._label(axes, "Spectrum", f"frequency ({unit})", "power density (dB)")

    @staticmethod
    def _label(axes: Axes, title: str, x: str, y: str, inside: bool = False) -> None:
        axes.set(title=title, xlabel=x, ylabel=y)
        if not (entries := len(axes.get_legend_handles_labels()[1])):
            return
        if inside:
            legend = axes.legend(loc="upper right", ncols=2 if entries > 3 else 3)
        else:
            legend = axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
        for line in legend.get_lines():
            line.set_linewidth(2)
