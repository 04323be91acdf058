"""LaTeX without its typesetting, so that differently typeset formulas compare equal."""

import re
import unicodedata

SPACING = {",": " ", ";": " ", ":": " ", " ": " ", "quad": " ", "qquad": " "}
SILENT = dict.fromkeys(("left", "right", "displaystyle", "!", "(", ")", "[", "]"), "")
SIGNS = {"times": "\u00d7", "cdot": "\u00d7", "div": "/", "sqrt": "\u221a", "infty": "\u221e", "approx": "\u2248"}
RELATIONS = {"le": "\u2264", "leq": "\u2264", "ge": "\u2265", "geq": "\u2265", "lt": "<", "gt": ">"}
GREEK = "alpha beta gamma delta epsilon theta mu pi rho sigma tau phi omega"
COMMANDS = {
    **SPACING,
    **SILENT,
    **SIGNS,
    **RELATIONS,
    **{name: unicodedata.lookup(f"greek small letter {name}") for name in GREEK.split()},
    **{name: name for name in ("$", "%", "{", "}", "sin", "cos", "tan", "ln", "log", "exp")},
    **dict.fromkeys(("dfrac", "tfrac"), "\\frac"),
}
SPELLINGS = {"\u2212": "-", "\u00b7": "\u00d7", "{,}": ",", ",\\,": ",", "^\\circ": "\u00b0", "^{\\circ}": "\u00b0"}
COMMAND = re.compile(r"\\([a-zA-Z]+|.)|(?<![a-zA-Z])(sqrt|pi)\b")
STYLED = re.compile(r" ?\\(?:text\w{0,2}|math\w{2}|mbox){ ?([^{}]{0,200})}")
RAISED = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
VULGAR = re.compile("[\u00bc-\u00be\u2150-\u215e]")


def plain_math(text: str) -> str:
    """The text with symbols in place of commands, and no fonts or spacing. Every fraction is `\\frac{a}{b}`."""
    if "\\" in text or "{" in text or not text.isascii():
        text = RAISED.sub(lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}", text)
        text = VULGAR.sub(_fraction, STYLED.sub(r" \1", text))
        for spelling, sign in SPELLINGS.items():
            text = text.replace(spelling, sign)
        text = re.sub(r"\\[dt]?frac ?(\d) ?(\d)", r"\\frac{\1}{\2}", text)
    return COMMAND.sub(lambda command: COMMANDS.get(command[1] or command[2], command[0]), text).strip(" ")


def last_box(text: str) -> tuple[int, str] | None:
    """The position and content of the last `\\boxed{}`, which may contain nested braces."""
    place = len(text)
    for _ in range(5):  # A reply that is cut off may leave its last box open.
        if (place := text.rfind("\\boxed{", 0, place)) < 0:
            break
        start, depth = place + len("\\boxed{"), 1
        for brace in re.finditer(r"\\.|[{}]", text[start : start + 2000]):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth and brace.start():
                return place, STYLED.sub(r" \1", text[start : start + brace.start()]).strip()
            if not depth:
                break
    return None


def _fraction(character: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", character[0]).split("\u2044")
    return f"\\frac{{{top}}}{{{bottom}}}"
