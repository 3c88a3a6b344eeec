"""Turns the packets of a video into frames."""

from __future__ import annotations

from typing import Any

from . import _native
from ._engine import Engine
from ._native import VideoPicture
from ._warnings import warn


class VideoDecoder:
    """Decodes one camera's H.264 or H.265, and gives no picture that depends on a missing packet.

    After a loss, or on joining in mid-stream, it skips packets until a key frame, and warns of each cause once.
    """

    def __init__(self, engine: Engine | None = None) -> None:
        """With an engine, it uses the NVDEC of that engine's GPU where it can. Otherwise it decodes on the CPU."""
        if not isinstance(engine, Engine | None):
            raise TypeError(f"`engine` is of type {type(engine).__name__}: give an Engine, or nothing for the CPU")
        self._native = _native.VideoDecoder(None if engine is None else engine._worker_of_this_process().engine)
        self._ready: list[VideoPicture] = []
        self._warned: set[str] = set()
        self._skipped = 0

    @property
    def skipped(self) -> int:
        """How many packets have given no picture."""
        return self._skipped

    @property
    def why_on_cpu(self) -> str | None:
        """Why FFmpeg is decoding, although the decoder was made for an engine on a GPU."""
        return self._native.why_on_cpu()

    def decode(self, packet: Any, *, stamp: int = 0) -> list[VideoPicture]:
        """Takes the next packet, and gives the pictures that are ready. With B-frames, its own comes later.

        packet: An FFMPEGPacket, CompressedVideo or CompressedImage message, or one picture's bytes in Annex B form.
        stamp: For bytes, the picture's time in nanoseconds. Some losses show only in the stamps.
        """
        if isinstance(packet, bytes | bytearray | memoryview):
            self._native.push(packet, packet, stamp, "", pts=None, has_header=False)
            return self._take_pictures()
        has_header = hasattr(packet, "header")
        try:
            time = packet.header.stamp if has_header else packet.timestamp
            pts = getattr(packet, "pts", None)
            label = packet.format if pts is None else packet.encoding
        except AttributeError:
            raise TypeError(
                f"a packet cannot be of type {type(packet).__name__}: give bytes, or an FFMPEGPacket, CompressedVideo "
                "or CompressedImage message"
            ) from None
        self._native.push(packet, packet.data, int(time.sec) * 10**9 + int(time.nanosec), label, pts, has_header)
        return self._take_pictures()

    def finish(self) -> list[VideoPicture]:
        """Ends the stream, and gives its last pictures. Another stream may follow."""
        self._native.finish()
        return self._take_pictures()

    def _take_pictures(self) -> list[VideoPicture]:
        # Those that are ready before an error wait for the next call.
        while (outcome := self._native.pop()) is not None:
            if isinstance(outcome, VideoPicture):
                self._ready.append(outcome)
                continue
            self._skipped += 1
            if outcome not in self._warned:
                self._warned.add(outcome)
                warn([f"a packet gives no picture: {outcome}"], stacklevel=3)
        pictures, self._ready = self._ready, []
        return pictures
