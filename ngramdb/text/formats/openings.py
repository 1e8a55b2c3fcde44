"""How each format's files begin, as regular expressions. These tell it where no suffix does."""

JSON = r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*,\s*"'
# An array, or an object that goes on past its first line.
JSON_OVER_LINES = r"\s*(?:\[|\{[^\n]*(?<![}\s])[ \t]*\n(?!\{))"
CONLLU = r"(?:#[^\n]*\n|\n)*1(?:-\d+)?(?:\t[^\t\n]+){9}\n"
HTML = (
    r"(?i)(?:\s|<\?xml[^>]*>|<!--(?s:.){0,2000}?-->)*"
    r"<(?:!doctype html|html[^>]*>\s*<"
    r"|(html|head|body|div|p|h[1-6]|article|section|table|ul)[\s>](?s:.*?)</\1>)"
)
# Any other tag but those that mark sentences, if it has attributes or another tag after it.
XML = (
    r"\s*<(?:\?xml|!DOCTYPE|"
    r"(?!s>|unk>)[A-Za-z][\w:.-]*(?:\s+[\w:.-]+=[\"']|>\s*<(?!s>)[A-Za-z]))"
)
SRT = r"\s*(?:\d+[ \t]*\n)?\d+:\d\d:\d\d[,.]\d+ *--> *\d"
VTT = r"WEBVTT(?:\s|$)"
