"""The figure of a run: signal and estimate, the learning curve against the baselines, and the error's spectrum."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from adaptive.cli.report import LABELS, Report
from streams.atomic import atomic_path
from streams.meters import ErrorMeter, Trace, decibels

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SIGNAL, ERROR = "#9a9a9a", "#d55e00"
COLOURS = {"model": "#0072b2", "linear": "#e69f00", "last_value": "#009e73", "last_season": "#cc79a7"}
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


def save(figure: Figure, path: str) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format=Path(path).suffix[1:].lower())


def draw(path: str, report: Report, meter: ErrorMeter, trace: Trace) -> None:
    """Panels (a), (b) and (d) show the first series; (c) is over all of them."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 7.2), layout="constrained")
        axes = figure.subplot_mosaic("aa;bb;cd" if report.scores else "aa;bb;dd")
        panels = _Panels(report, trace)
        panels.whole(axes["a"])
        panels.close_up(axes["b"])
        if report.scores:
            panels.learning(axes["c"], meter)
        panels.spectra(axes["d"])
        for letter, panel in zip("abcd", (axes[key] for key in sorted(axes)), strict=False):
            panel.set_title(f"({letter}) {panel.get_title('left')}")
        figure.suptitle(report.title, fontweight="bold", wrap=True)
        save(figure, path)


class _Panels:
    def __init__(self, report: Report, trace: Trace) -> None:
        self._report, self._trace = report, trace
        self._rate = report.rate or 1
        self._time = "time (s)" if report.rate else "sample"
        self._unit = "amplitude" if report.rate else report.names[0][:40]
        self._cleaning = report.command == "cancel"
        estimate = "forecast" if report.command == "predict" else "estimate"
        shown = [(_TARGET, "actual"), (_ESTIMATE, estimate)]
        if self._cleaning:
            shown = [(_TARGET, "noisy"), (_ERROR, "clean")]
        self._shown = [(row, label, SIGNAL if row == _TARGET else COLOURS["model"]) for row, label in shown]
        self._shown = self._shown[not report.scores :]
        self._error = [(_ERROR, "error", ERROR)] if report.scores and not self._cleaning else []

    def whole(self, axes: Axes) -> None:
        """Each signal's range over short spans, so that hours of audio show every peak."""
        starts, low, high = self._trace.envelope()
        least, most = np.fmin.reduce(low[_TARGET]), np.fmax.reduce(high[_TARGET])
        near_zero = max(least, -most) < 2 * (most - least)  # or else the error's axis would flatten the signal
        for row, label, colour in self._shown + self._error * bool(near_zero):
            zigzag = np.column_stack([low[row], high[row]]).ravel()
            axes.plot(starts.repeat(2) / self._rate, zigzag, color=colour, label=label, linewidth=0.6, alpha=0.85)
        self._label(axes, "The whole run", self._time, self._unit)

    def close_up(self, axes: Axes) -> None:
        latest = self._trace.latest[:, -(1000 if self._report.rate or self._cleaning else 400) :]
        times = np.arange(self._trace.samples - latest.shape[1], self._trace.samples) / self._rate
        for row, label, colour in self._shown:
            broad = row == _TARGET and not self._cleaning
            axes.plot(times, latest[row], color=colour, label=label, linewidth=2.4 if broad else 1.0)
        if self._cleaning and np.isfinite(clean := latest[_ERROR]).any() and (size := np.nanmax(np.abs(clean))):
            axes.set_ylim(-1.6 * size, 1.6 * size)
        self._label(axes, f"The last {latest.shape[1]:,} samples", self._time, self._unit)

    def learning(self, axes: Axes, meter: ErrorMeter) -> None:
        middles, curves = meter.curves(int(np.clip(meter.samples // 100, 4, 60)))
        for name, curve in curves.items():
            if (scored := np.isfinite(curve)).any():
                style: dict[str, Any] = {"linewidth": 1.7, "zorder": 3} if name == "model" else {}
                axes.plot(middles[scored] / self._rate, curve[scored], color=COLOURS[name], label=LABELS[name], **style)
        axes.axvspan(meter.scored_from / self._rate, meter.samples / self._rate, color="0.95", zorder=0)
        axes.set_xlim(0, meter.samples / self._rate)
        quantity = "left of the noisy signal" if self._cleaning else "error / variance"
        self._label(axes, "Learning curve (scored where shaded)", self._time, f"{quantity} (dB)", inside=True)

    def spectra(self, axes: Axes) -> None:
        frequencies, power = self._trace.spectra()
        for row, label, colour in self._shown[:1] + (self._error or self._shown[1:]):
            axes.plot(frequencies[1:] * self._rate, decibels(power[row, 1:] / self._rate), color=colour, label=label)
        unit = "Hz" if self._report.rate else "cycles a sample"
        self._label(axes, "Spectrum", f"frequency ({unit})", "power density (dB)")

    @staticmethod
    def _label(axes: Axes, title: str, x: str, y: str, inside: bool = False) -> None:
        axes.set(title=title, xlabel=x, ylabel=y)
        if not axes.lines:
            return
        if inside:
            low, high = axes.get_ylim()
            axes.set_ylim(low, high + (0.35 if len(axes.lines) > 3 else 0.2) * (high - low))
            legend = axes.legend(loc="upper right", ncols=2 if len(axes.lines) > 3 else 3)
        else:
            legend = axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
        for line in legend.get_lines():
            line.set_linewidth(2)
