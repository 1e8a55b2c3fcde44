"""HTML, XML and docx: the paragraphs of their text, without the tags."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from html.entities import html5
from html.parser import HTMLParser
from itertools import chain
from xml.parsers import expat

from ngramdb.common.errors import InputError
from ngramdb.text.formats.open_file import OpenFile

_SPACES = re.compile(r"[ \t\n\r\f]+")
_ESCAPED_HTML = re.compile(r"</(?:p|a|div|span|b|i|em|strong|li)>|<br ?/?>|<img ")


def _names(text: str) -> set[str]:
    return set(text.split())


_BLOCKS_IN_HTML = _names("""
    address article aside blockquote body button caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main
    menu nav ol p pre section summary table td textarea th tr ul doc
""")
_HIDDEN_IN_HTML = _names("script style template noscript title svg math rt rp select")
# Those of TEI, JATS and XHTML. Any other is inline if there is text beside it.
_INLINE_IN_XML = _names("""
    a abbr add app b bold c cb choice corr del em emph expan foreign g gap hi i italic lb lem
    milestone mw name num orgName pb pc persName placeName q ref reg rs said seg span strong sub
    sup supplied term u unclear w xref
""")
_BLOCKS_IN_XML = _names("p note l item head")
# A header, running titles, what was struck out, and the readings that an editor has replaced.
_HIDDEN_IN_XML = _names("teiHeader fw del rdg figDesc script style svg")
_HIDDEN_IN_CHOICE = _names("sic orig abbr")
_WORD_CHARACTERS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


class _Paragraphs:
    def __init__(self) -> None:
        self._finished: list[str] = []
        self.parts: list[str] = []

    def end(self) -> None:
        if paragraph := "".join(self.parts).strip():
            self._finished.append(paragraph)
        self.parts = []

    def take(self) -> list[str]:
        finished, self._finished = self._finished, []
        return finished


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.paragraphs = _Paragraphs()
        self._hidden: list[str] = []  # The element that hides the text, once for each level of it.
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self._hidden[:1] or (not self._hidden and tag in _HIDDEN_IN_HTML):
            self._hidden.append(tag)
        elif tag == "br":
            self.paragraphs.parts.append("\n")
        elif not self._hidden and tag in _BLOCKS_IN_HTML:
            self.paragraphs.end()
            self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hidden[:1]:
            self._hidden.pop()
        elif not self._hidden and tag in _BLOCKS_IN_HTML:
            self.paragraphs.end()
            self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.paragraphs.parts.append(data if self._preformatted else _SPACES.sub(" ", data))


def _page_texts(texts: Iterable[str]) -> Iterator[str]:
    page = _Page()
    for text in texts:
        page.feed(text)
        yield from page.paragraphs.take()
    page.close()
    page.paragraphs.end()
    yield from page.paragraphs.take()


def html_texts(file: OpenFile) -> Iterator[str]:
    try:
        yield from _page_texts(file.texts())
    except AssertionError as error:  # How the parser refuses a malformed declaration.
        raise InputError(f"{file.label}: not HTML ({error}); repair it") from error


class _Xml:
    """Gathers the text within the elements called `field`, or else all of it."""

    def __init__(self, field: str | None) -> None:
        self.paragraphs, self.found_field = _Paragraphs(), not field
        self._field = field
        self._open = [""]
        self._has_text = [False]  # For each open element: whether text stands directly in it.
        self._inside = int(not field)
        self._hidden_from = 0  # The depth of the element that hides the text, if one does.
        self._joining = False
        self._may_have_ended = False  # The paragraph goes on if text comes before the next tag.

    def _is_inline(self, name: str) -> bool:
        if name == self._field or name in _BLOCKS_IN_XML:
            return False
        return name in _INLINE_IN_XML or self._has_text[-1] or self._open[-1] in _INLINE_IN_XML

    def _settle(self) -> None:
        if self._may_have_ended:
            self._may_have_ended = False
            self.paragraphs.end()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._settle()
        name = tag.rpartition(" ")[2]
        hidden = name in _HIDDEN_IN_XML or (
            self._open[-1] == "choice" and name in _HIDDEN_IN_CHOICE
        )
        if not self._hidden_from and hidden and name != self._field:
            self._hidden_from = len(self._open)
        elif name in ("lb", "pb", "cb", "br") and attributes.get("break") == "no":
            self.paragraphs.parts = ["".join(self.paragraphs.parts).rstrip().removesuffix("-")]
            self._joining = True
        elif name in ("lb", "pb", "cb", "br") or (name == "w" and not self._has_text[-1]):
            self.text(" ")
        elif not (self._hidden_from or self._is_inline(name)):
            self.paragraphs.end()
        self._inside += name == self._field
        self.found_field |= name == self._field
        self._open.append(name)
        self._has_text.append(False)

    def end(self, tag: str) -> None:
        self._settle()
        name = self._open.pop()
        self._has_text.pop()
        self._inside -= name == self._field
        if self._hidden_from == len(self._open):
            self._hidden_from = 0
        elif not (self._hidden_from or self._is_inline(name)):
            self._may_have_ended = True
            if name == self._field or name in _BLOCKS_IN_XML:
                self._settle()

    def text(self, data: str) -> None:
        data = data.lstrip() if self._joining else data
        if data and self._inside and not self._hidden_from:
            self.paragraphs.parts.append(_SPACES.sub(" ", data))
            self._has_text[-1] |= not data.isspace()
            self._may_have_ended &= data.isspace()
            self._joining = False


class _WordDocument:
    def __init__(self) -> None:
        self.paragraphs = _Paragraphs()
        self._open = [""]

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(" ")[2]
        if name == "p":
            self.paragraphs.end()
        elif self._open[-1] == "r":
            self.paragraphs.parts.append(_WORD_CHARACTERS.get(name, ""))
        self._open.append(name)

    def end(self, tag: str) -> None:
        if self._open.pop() == "p":
            self.paragraphs.end()

    def text(self, data: str) -> None:
        # A text box is there twice, the second time for older programs.
        if self._open[-1] == "t" and not {"Fallback", "moveFrom", "rt"} & set(self._open):
            self.paragraphs.parts.append(data)


def _parsed(
    parts: Iterable[str | bytes], reader: _Xml | _WordDocument, label: str
) -> Iterator[str]:
    """Expat fetches nothing itself, and bounds what a file's own entities expand to."""
    parser = expat.ParserCreate(namespace_separator=" ")

    def refuse(cause: str) -> InputError:
        return InputError(f"{label}, line {parser.CurrentLineNumber}: {cause}")

    def outside_entity(*_: object) -> int:
        raise refuse("an entity stands for another file, which is never fetched; write it out")

    def undeclared_entity(name: str, is_parameter: int) -> None:
        if not is_parameter and f"{name};" not in html5:
            raise refuse(f"the entity &{name}; is not declared in this file; write it out")
        reader.text(html5.get(f"{name};", ""))

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text
    parser.ExternalEntityRefHandler, parser.SkippedEntityHandler = outside_entity, undeclared_entity
    try:
        for part in chain(filter(None, parts), [""]):
            parser.Parse(part, not part)
            yield from reader.paragraphs.take()
    except expat.ExpatError as error:
        raise refuse(
            f"not XML ({expat.ErrorString(error.code)}); repair it, or use --input-format html, "
            "which forgives more, or text"
        ) from error
    reader.paragraphs.end()
    yield from reader.paragraphs.take()


def xml_texts(file: OpenFile) -> Iterator[str]:
    has_text_elements = re.search(r"<(?:\w+:)?text[\s>]", file.opening.partition("<svg")[0])
    reader = _Xml(file.field or ("text" if has_text_elements else None))
    parts = file.texts()
    for paragraph in _parsed(chain([next(parts, "").lstrip()], parts), reader, file.label):
        # Feeds and exports carry HTML as escaped text.
        yield from _page_texts([paragraph]) if _ESCAPED_HTML.search(paragraph) else [paragraph]
    if not reader.found_field:
        raise InputError(f"{file.label}: no element is called {file.field!r}; check --field")


def docx_texts(file: OpenFile) -> Iterator[str]:
    """The body and its tables, as it reads with every change accepted."""
    try:
        with file.seekable() as data, zipfile.ZipFile(data) as archive:
            names = [
                name for name in archive.namelist() if re.fullmatch(r"word/document\d*.xml", name)
            ]
            with archive.open(min(names, default="word/document.xml")) as body:
                blocks = iter(partial(body.read, 1 << 18), b"")
                yield from _parsed(blocks, _WordDocument(), file.label)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{file.label}: not a docx file, or a damaged or locked one ({error}); save it again"
        ) from error
