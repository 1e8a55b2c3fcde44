"""The options that a source was read with, and whether a later run asks for others."""

import codecs
import json

from ngramdb.sources.catalogue import Source
from ngramdb.text.formats.documents import FORMAT_BY_SUFFIX, FORMATS, Document, ReadOptions
from ngramdb.text.formats.files import content_suffix


def record_of(document: Document) -> str:
    """For `Source.reading`."""
    return json.dumps(vars(document.options) | {"format": document.format})


def options_of(source: Source) -> ReadOptions:
    recorded = json.loads(source.reading or "{}")
    return ReadOptions(**{name: own for name, own in recorded.items() if name != "format"})


def difference(source: Source, given: ReadOptions) -> str | None:
    """The option that would read this source otherwise, as it stood then; None if there is none."""
    if given == ReadOptions() or not source.size or source.part_of is not None:
        return None
    then = options_of(source)
    by_suffix = FORMAT_BY_SUFFIX.get(content_suffix(source.name), "text")
    format_ = json.loads(source.reading or "{}").get("format") or then.input_format or by_suffix
    if given.input_format not in (None, format_, then.input_format):
        return f"--input-format {format_}"
    if given.field not in (None, then.field or "text") and FORMATS[format_].has_fields:
        return f"--field {then.field or 'text'}"
    if given.wrapped not in (None, then.wrapped):
        return {None: "its wrapping guessed", True: "--wrapped", False: "--no-wrapped"}[
            then.wrapped
        ]
    encodings = {codecs.lookup(own).name for own in (given.encoding, then.encoding) if own}
    return f"--encoding {then.encoding}" if len(encodings) > 1 else None
