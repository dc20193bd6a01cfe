"""Keeping people's names out of the catalog."""

import re

_HOME_PATH = re.compile(
    r"(?<![\w/.])(?:(?:/[\w.-]++){0,3}/(?:home|[Uu]sers|scratch)/|[A-Z]:[\\/]{1,2}Users[\\/]{1,2}"
    r"|/root(?=/)|/tmp/torchinductor_)([\w.@~+-]*+)((?:[\\/]{1,2}[\w.@~+-]++)*+)"
)
_CC_COMMENT = re.compile(r"^[ \t]*+# ?cc:? @.*\n?", re.MULTILINE | re.IGNORECASE)
_CC_LIST = re.compile(r"\bcc:?(?: @[\w/-]++,?)++", re.IGNORECASE)


def scrub(text: str) -> str:
    """Remove cc lists, and cut each path in a home folder down to its last part."""
    text = _CC_LIST.sub("", _CC_COMMENT.sub("", text))
    return _HOME_PATH.sub(lambda path: re.split(r"[\\/]", path[2])[-1] or ".", text)
