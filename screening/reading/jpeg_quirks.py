"""Undoes what some encoders get wrong without harming a pixel.

The strict decoder must still accept the result, so damage is refused as before. Stray bytes in
the picture's own data count as harmless only if they are zeros, and the picture is whole without
them: anything else there is what damage leaves over.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial

JFIF, PROFILE, ADOBE, SCAN = 0xE0, 0xE2, 0xEE, 0xDA
HUFFMAN_SEQUENTIAL = (0xC0, 0xC1)
END = b"\xff\xd9"
WHOLE_SPECTRUM = b"\x00\x3f\x00"
"""The last bytes of a sequential scan's header, which mean nothing there."""
OWN_ZEROS = 2
"""How many of the zeros before a marker may be the picture's own."""

_ZEROS_BEFORE = rb"(?<!\0)(?<!\xff)\0++(?=%b)|(?<=\xff\0)\0++(?=%b)"


def mended(data: bytes, segments: Iterable[tuple[int, int, bytes]]) -> Iterator[bytes]:
    """Streams of the same pixels. `segments` has each marker, place and body, up to the scan's."""
    head, components = [data[:2]], None
    for marker, start, body in segments:
        after = start + len(body)
        if marker == JFIF and body.startswith(b"JFIF\0"):
            body = body[:5] + b"\1" + body[6:]
        if marker in HUFFMAN_SEQUENTIAL:
            components = body[5:6]
        if marker == SCAN and components:
            body = body[:-3] + WHOLE_SPECTRUM
        if not (marker == PROFILE or (marker == ADOBE and body[11:12] > b"\2")):
            head.append(bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body)
    scans, ended, _ = data[after:].partition(END)
    # Only a single scan shows by itself that it is complete.
    single = body[:1] == components
    if not (ended or single):
        return
    markers = rb"\xff[\xd0-\xd7\xd9]" if single else END
    zeros = re.compile(_ZEROS_BEFORE % (markers, markers))
    # Some of the zeros may be the picture's own, before padding that is the same at each marker.
    padding = min(map(len, zeros.findall(scans + END)), default=0)
    kept = [slice(0), slice(OWN_ZEROS), slice(padding, None)]
    for variant in dict.fromkeys(zeros.sub(partial(_part_of, each), scans + END) for each in kept):
        if (stream := b"".join([*head, variant])) != data:
            yield stream


def _part_of(kept: slice, run: re.Match[bytes]) -> bytes:
    return run[0][kept]
