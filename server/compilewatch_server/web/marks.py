"""How marks and versions look, in pages and in charts."""

from compilewatch_common.vocabulary import Mark

# Top to bottom. Each mark has a row and a shape of its own, so colour is never the only cue.
MARKS: dict[Mark, tuple[str, str, str]] = {
    "pass": ("pass", "circle", "--good"),
    "fallback": ("pass (fallback)", "circle-open", "--good"),
    "flaky": ("flaky", "diamond", "--odd"),
    "fail": ("fail", "x", "--bad"),
    "other": ("other failure", "triangle-up", "--odd"),
    "skip": ("skip", "line-ew-open", "--quiet"),
    "infra": ("infra", "hourglass", "--quiet"),
}


def short_version(version: str) -> str:
    """Shorten a nightly's version to its date."""
    day = version.partition(".dev")[2]
    return f"{day[:4]}-{day[4:6]}-{day[6:]}" if len(day) == 8 else version
