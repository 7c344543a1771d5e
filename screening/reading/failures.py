"""Turns whatever a decoder raises into `Unfit`, and keeps what it says off the terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from screening.reasons import Reason, Unfit

_decoding = ContextVar("decoding", default=False)

for _library in ("imagecodecs", "pydicom", "tifffile"):
    logging.getLogger(_library).addFilter(lambda _: not _decoding.get())


@contextmanager
def decoding() -> Iterator[None]:
    """A library's words can quote a header, and so a patient's name: they stay in `__cause__`."""
    # `catch_warnings` would be narrower, but is not safe among threads.
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom|tifffile|screening\.reading)\b")
    token = _decoding.set(True)
    try:
        yield
    except (Unfit, ImportError):  # A broken install is not the file's fault.
        raise
    except MemoryError as error:
        raise Unfit(Reason.CRASHED) from error
    except Exception as error:
        raise Unfit(Reason.CORRUPT) from error
    finally:
        _decoding.reset(token)


def unsupported(kind: str) -> Unfit:
    return Unfit(Reason.UNSUPPORTED_FORMAT, f"{kind}. {Reason.UNSUPPORTED_FORMAT.detail}")
