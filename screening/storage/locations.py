"""A location names a file: an absolute path or an `s3://` URL, always as valid text."""

import os
import re

from screening.errors import UsageError

S3_SCHEME = "s3://"

ESCAPE = r"x(?:5c|[89a-f][0-9a-f])"
"""What follows the backslash that stands for a byte: one that is not UTF-8, or a backslash."""

_BACKSLASH_BEFORE_ESCAPE = re.compile(rf"\\(?={ESCAPE})".encode())
_ESCAPED_BYTE = re.compile(rf"\\({ESCAPE})".encode())


def escape(native: str) -> str:
    """The location of a path from the operating system. Ordinary names stay as they are."""
    if native.isascii() and "\\" not in native:
        return native
    raw = _BACKSLASH_BEFORE_ESCAPE.sub(rb"\\x5c", os.fsencode(native))
    return raw.decode("utf-8", "backslashreplace")


def unescape(location: str) -> str:
    """The path to give the operating system. The inverse of `escape`."""
    raw = location.encode("utf-8", "surrogateescape")
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda match: bytes([int(match[1][1:], 16)]), raw))


def is_s3(location: str) -> bool:
    return location.startswith(S3_SCHEME)


def locate(given: str | os.PathLike[str]) -> str:
    """The one spelling of what a user typed. Links are resolved, except a link to a file."""
    text = os.fspath(given)
    if not text:
        raise UsageError("A path is empty. Give a folder, a file or an s3:// URL.")
    scheme, separator, rest = text.partition("://")
    if separator and re.fullmatch(r"\w+", scheme):
        if scheme.lower() in ("s3", "s3a"):
            return _s3_location(rest)
        if scheme.lower() != "file":
            raise UsageError(f"{scheme}:// is not supported. Give a path or an s3:// URL.")
        text = rest
    native = os.path.expanduser(text)
    if os.path.isdir(native):
        return escape(os.path.realpath(native))
    folder, name = os.path.split(native.rstrip("/"))
    return escape(os.path.join(os.path.realpath(folder), name))


def spellings(given: str | os.PathLike[str]) -> list[str]:
    """As a run would spell it now, then as one may have before a link was made or removed."""
    located, text = locate(given), os.fspath(given)
    earlier = [] if is_s3(located) else [escape(os.path.abspath(text)), escape(unescape(text))]
    return list(dict.fromkeys([located, *earlier]))


def join(folder: str, name: str) -> str:
    return f"{folder.removesuffix('/')}/{name}"


def parent(location: str) -> str:
    return location.rpartition("/")[0] or "/"


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


def _s3_location(rest: str) -> str:
    bucket, _, key = rest.partition("/")
    if ":" in bucket or not re.fullmatch(r"[\w.-]+", bucket):
        # The URL is not repeated here, since it may hold a secret.
        raise UsageError(
            "An S3 URL looks like s3://bucket/prefix. Give credentials the usual AWS way, "
            "and another server's address in AWS_ENDPOINT_URL."
        )
    return f"{S3_SCHEME}{bucket}/{key}".rstrip("/")
