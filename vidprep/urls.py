"""The one form in which a URL is shown or stored: with no user, password or query.

Errors, logs and printed text all pass through `without_secrets`, whatever they quote.
"""

import re

_USER = re.compile(
    # For Azure, a bare `name@` is the container.
    r"(?P<container>\b(?:abfss?|az|adl|wasbs?)://[^/:@\s]*@)"
    # A password may hold a slash, but digits before one are a port.
    r"|(?<=://)(?:[^/\s]*@|[^/:@\s\[]*:(?!\d+[/\s])[^@\"]*@(?:[^/\s]*@)?)"
)
# Outside the web, a file's name may hold a question mark too.
_QUERY = re.compile(r"""(https?://[^?"]*|://[^?"]*(?=\?[\w.-]+=))\?[^\s"\\]*[^\s"\\':,;)]""", re.I)
_WORD = re.compile(r"[^\s:/@?&=#]+")


def without_secrets(text: str) -> str:
    """Return a URL, or any text with URLs in it, without their users, passwords and queries."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1", _USER.sub(r"\g<container>", text))


def without_secrets_of(url: str, message: str) -> str:
    """Mask the pieces of a URL's secrets in a library's message, which may quote any of them."""
    hidden = set(_WORD.findall(url)) - set(_WORD.findall(without_secrets(url)))
    for word in sorted(hidden, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "***", message, flags=re.I)
    return message
