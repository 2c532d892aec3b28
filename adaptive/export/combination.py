"""A predictor's `Combination`, in C."""

from ..description import Description
from .source import Source, indented, loop


def combine(source: Source, model: Description) -> list[str]:
    """Statements that turn the network's answers in `out` into forecasts, given the newest samples in `taken`."""
    if not (parts := model.combinations):
        return []

    def table(name: str) -> str:
        return source.table(f"mix_{name}", [getattr(part, name) for part in parts], "double") + "[c]"

    def seasonal(name: str, back: str = "") -> str:
        """The sum of these tables, so many samples before the time that is forecast."""
        terms = []
        for number, tables in enumerate(zip(*(getattr(part, name) for part in parts), strict=True)):
            period = len(tables[0])
            phase = f"s->phase[{model.seasons.index(period)}]" if model.seasons else "0"
            phase = f"({phase} + {period} - ({back}) % {period}) % {period}" if back and model.seasons else phase
            terms.append(f"{source.table(f'mix_{name}{number}', tables, 'double')}[c][{phase}]")
        return " + ".join(terms)

    lags, span = parts[0].lags, max(parts[0].lags) + 1
    shares, seen, familiar, margins, rests = map(table, ("shares", "seen", "familiar", "margins", "rests"))
    starts = source.table("mix_start", [part.start for part in parts], "long")
    source.fields += [f"double past[{len(parts)}][{span}];", "long past_head, taken;"]
    source.starts.append("s->past_head = s->taken = 0;")
    earlier = f"past[(s->past_head + k + 1) % {span}] = x -= {seasonal('changes', f'k + {model.horizon}')};"
    earlier = loop("k", span - 1, earlier)
    body = [
        f"double *past = s->past[c], least = {seen}[0], most = {seen}[1], low, high;",
        f"double sum = {seasonal('drifts')};",
        "past[s->past_head] = x;",
        f"if (!s->pending) {{ /* make up a past, by the usual changes */\n{indented([earlier])}\n}}",
        loop(
            "k",
            len(lags),
            f"double tap = past[(s->past_head + {source.table('mix_lags', lags, 'long')}[k]) % {span}];",
            f"sum += {table('weights')}[k] * tap;",
            "least = fmin(least, tap);",
            "most = fmax(most, tap);",
        ),
        f"if (s->taken >= {starts}[c] && least >= {familiar}[0] && most <= {familiar}[1])",
        f"    sum += {shares}[0] * (y - sum) + {shares}[1] * ({seasonal('means')} - sum);",
        f"low = {rests}[0] > 0 && least >= {seen}[0] ? least : least - {margins}[0] * (most - least);",
        f"high = {rests}[1] > 0 && most <= {seen}[1] ? most : most + {margins}[1] * (most - least);",
        "return fmax(low, fmin(high, sum));",
    ]
    comment = "Mix the network's forecast y of series c with simple ones, given the newest sample x."
    source.function(comment, "double $_combine($_state *s, long c, double x, double y)", body)
    mixed = loop("c", len(parts), "out[c] = $_combine(s, c, taken[c], out[c]);")
    counted = f"s->taken += s->taken < {max(part.start for part in parts)};"
    return [f"s->past_head = (s->past_head + {span - 1}) % {span};", counted, mixed]
