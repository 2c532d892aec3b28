"""Opens a path with the reader that suits it."""

from contextlib import suppress

from streams.pipes import Location, input_name, is_live, suffix
from streams.source import Source

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".log"}
RAW_FORMATS = {"u8": "PCM_U8", "s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT", "f64": "DOUBLE"}
_RAW_ALIASES = {"raw": "s16", "pcm": "s16", "int16": "s16", "int32": "s32", "float32": "f32", "float64": "f64"}
_DESCRIBED_FORMATS = ("wav", "aiff", "au", "ogg", "csv")  # on a pipe, they say what they hold


def raw_subtype(format: str | None) -> str | None:
    """libsndfile's name for a raw format as sox or ffmpeg calls it ("s16", "f32le"); None for other formats."""
    if format is None or (name := format.lower()) in _DESCRIBED_FORMATS:
        return None
    if subtype := RAW_FORMATS.get(_RAW_ALIASES.get(name, name.removesuffix("le").rstrip("_"))):
        return subtype
    raise ValueError(f"there is no --format {format!r}; choose from {', '.join([*_DESCRIBED_FORMATS, *RAW_FORMATS])}")


def open_source(
    path: Location,
    *,
    format: str | None = None,
    rate: int | None = None,
    channels: int = 1,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Source:
    """A reader for a table or for audio. A file's name or content tells which; a pipe is a table unless told.

    `format` is "wav", or one of `RAW_FORMATS` for bare samples, which need their `rate` and `channels` too.
    """
    live, subtype, piped_audio = is_live(path), raw_subtype(format), format not in (None, "csv")
    if suffix(path) not in TABLE_SUFFIXES and (piped_audio or not live or suffix(path)):
        from streams.audio import AudioFormat, AudioReader, container_for

        container = container_for(path)
        if container == "RAW" or (subtype and not container):
            if not subtype or not rate or min(rate, channels) < 1 or rate >= 2**31 or channels > 1024:
                raise ValueError(
                    f"{input_name(path)} has no header, so it needs its --rate in Hz, its --channels (1 to 1024), "
                    f"and a --format from {', '.join(RAW_FORMATS)}"
                )
            return AudioReader(path, AudioFormat(rate, channels, subtype, "RAW"))
        if container or (live and piped_audio):
            return AudioReader(path)
        if not live:
            with suppress(ValueError):
                return AudioReader(path)
    from streams.tables import TableReader

    return TableReader(path, encoding=encoding, decimal=decimal)
