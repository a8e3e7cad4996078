"""The one form in which a URL is shown or stored: with no user, password or query."""

import re

_AZURE = ("abfs", "abfss", "az", "adl", "wasb", "wasbs")
_WORD = re.compile(r"[^\s:/@?&=#]+")


def shown_url(location: str) -> str:
    """Strip the secrets from a URL or a chain such as `simplecache::s3://b`. Keep a plain path."""
    if "://" not in location:
        return location
    return "::".join(map(_shown_link, re.split(r"::(?=\w{1,20}://)", location)))


def _shown_link(url: str) -> str:
    start, mark, rest = url.partition("://")
    scheme = re.split(r"\W", start)[-1].lower()
    user, _, host = re.split(r"[/?#]", rest, maxsplit=1)[0].rpartition("@")
    if re.search(r"^[^\[:]*:(?!\d*$)", host):  # Not a port, so a password with a / ? or #.
        rest = rest.rpartition("@")[2]
    elif user and not (scheme in _AZURE and ":" not in user):  # Azure's `name@` is a container.
        rest = rest[len(user) + 1 :]
    # Outside the web, a file's name may hold a question mark too.
    query = r"[?#]" if scheme in ("http", "https") else r"\?[\w.-]+="
    return start + mark + re.split(query, rest, maxsplit=1)[0] if mark else url


def without_secrets(text: str) -> str:
    """Return text with each URL in its shown form. Errors, logs and printed text pass through this.

    A space ends a URL here, so a location goes through `shown_url` before it is quoted.
    """

    def shown_word(word: re.Match[str]) -> str:
        bare = word[0].rstrip("\"'\\:,;.)]}")
        return shown_url(bare) + word[0][len(bare) :]

    return re.sub(r"\S+", shown_word, text) if "://" in text else text


def without_secrets_of(url: str, message: str) -> str:
    """Mask the pieces of a URL's secrets in a library's message, which may quote any of them."""
    hidden = set(_WORD.findall(url)) - set(_WORD.findall(shown_url(url)))
    for word in sorted(hidden, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "***", message, flags=re.I)
    return message
