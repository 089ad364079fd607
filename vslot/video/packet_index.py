"""Frame indices and times of a video, computed from its packets because headers are often wrong."""

from array import array
from dataclasses import dataclass, replace

import av
import numpy as np
from av.container import InputContainer

from vslot.video.container import read_packets
from vslot.video.reader import DEFAULT_FPS, estimate_frame_rate

# Codecs whose keyframes are independent of earlier packets, unlike GIF and screen codecs.
_RANDOM_ACCESS_CODECS = {"h264", "hevc", "vp8", "vp9", "av1", "mpeg4", "mpeg2video", "ffv1"}
_DURATION_TOLERANCE_SECONDS = 0.5  # by how much a header may overstate the duration of an intact file


@dataclass(frozen=True)
class PacketIndex:
    frame_indices: np.ndarray  # [packets]; negative for a packet that is not displayed
    times: np.ndarray  # [frames] seconds, ascending
    random_access_points: np.ndarray  # indices of the packets at which decoding can start
    is_ordered: bool  # if False, `frame_indices` is unreliable and decoded frames must be counted
    has_timestamps: bool
    rate: float
    is_truncated: bool

    def drop_leading_frames(self, dropped_count: int) -> PacketIndex:
        """Renumber from the first decodable frame, since a capture can start between keyframes."""
        return replace(
            self,
            frame_indices=self.frame_indices - dropped_count,
            times=self.times[dropped_count:] - self.times[dropped_count],
        )

    def pair_fields(self) -> PacketIndex:
        """Return the index for camcorder video that stores each interlaced field as a packet."""
        return replace(self, times=self.times[::2], rate=self.rate / 2, is_ordered=False)

    def find_required_packets(self, frame_indices: np.ndarray) -> np.ndarray:
        """Return a mask of the packets that the frames at `frame_indices` depend on."""
        if not self.is_ordered:
            return np.ones(len(self.frame_indices), bool)
        packet_indices = np.flatnonzero(np.isin(self.frame_indices, frame_indices))
        access_points = self.random_access_points[self.frame_indices[self.random_access_points] > 0]
        # Search by frame index: a B-frame stored after a keyframe can be displayed before it.
        start_indices = np.append(0, access_points)[
            np.searchsorted(self.frame_indices[access_points], self.frame_indices[packet_indices], "right")
        ]
        size = len(self.frame_indices) + 1
        is_required = (
            np.bincount(start_indices, minlength=size) - np.bincount(packet_indices + 1, minlength=size)
        ).cumsum() > 0
        is_required[0] = True  # it identifies the encoder, whose known bugs the decoder works around
        return is_required[:-1]


def build_packet_index(container: InputContainer, stream: av.VideoStream) -> PacketIndex:
    codec, stream_index = stream.codec_context, stream.index
    timestamps, display_flags, keyframe_flags = array("d"), array("b"), array("b")
    has_random_access = codec.codec.canonical_name in _RANDOM_ACCESS_CODECS or codec.codec.intra_only
    end_ticks: dict[int, int] = {}
    is_last_corrupt = is_synthesized = False
    for packet in read_packets(container):
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None:
            end_ticks[packet.stream_index] = max(
                end_ticks.get(packet.stream_index, 0), timestamp + (packet.duration or 0)
            )
        if packet.stream_index == stream_index:
            if timestamps and (packet.has_sidedata("palette") or packet.has_sidedata("new_extradata")):
                has_random_access = False  # all later packets depend on this one
            timestamps.append(np.nan if timestamp is None else timestamp)
            display_flags.append(not packet.is_discard)
            keyframe_flags.append(packet.is_keyframe)
            is_last_corrupt, is_synthesized = packet.is_corrupt, is_synthesized or packet.pts is None
    if is_last_corrupt:  # the file ends inside its last frame
        del timestamps[-1], display_flags[-1], keyframe_flags[-1]

    displayed = np.flatnonzero(display_flags)
    is_keyframe = np.array(keyframe_flags, bool)[displayed]
    seconds = np.array(timestamps)[displayed] * float(stream.time_base or 0)
    has_timestamps = bool(np.isfinite(seconds).all())
    header_rate = float((stream.guessed_rate if has_timestamps else codec.framerate) or DEFAULT_FPS)
    seconds = (
        _fix_timestamp_resets(seconds, is_keyframe, header_rate)
        if has_timestamps
        else np.arange(len(displayed)) / header_rate
    )
    order = np.argsort(seconds, kind="stable")
    frame_indices = np.full(len(timestamps), -1)
    frame_indices[displayed[order]] = np.arange(len(order))

    # With B-frames, real timestamps are not monotonic in the file. For AVI, FFmpeg synthesizes them.
    is_synthesized = is_synthesized or container.format.name == "avi" or bool((np.diff(seconds) >= 0).all())
    rate = estimate_frame_rate(seconds[order], header_rate)
    end = max(
        (float(tick * (container.streams[i].time_base or 0)) for i, tick in end_ticks.items()), default=0
    )
    is_short = (
        has_timestamps
        and end + max(_DURATION_TOLERANCE_SECONDS, 2 / rate) < (container.duration or 0) / av.time_base
    )
    return PacketIndex(
        frame_indices=frame_indices,
        times=seconds[order],
        random_access_points=displayed[is_keyframe & has_random_access],
        is_ordered=not (codec.has_b_frames and is_synthesized),
        has_timestamps=has_timestamps and not _is_raw_stream(container),
        rate=rate,
        is_truncated=is_last_corrupt or is_short,
    )


def _is_raw_stream(container: InputContainer) -> bool:
    """Return whether this is a raw image stream, such as Norpix .seq, with synthesized timestamps."""
    name = container.format.name
    lacks_timestamps = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
    return lacks_timestamps or name.endswith("_pipe") or name in ("image2", "image2pipe", "mpjpeg")


def _fix_timestamp_resets(seconds: np.ndarray, is_keyframe: np.ndarray, rate: float) -> np.ndarray:
    """Make timestamps monotonic where concatenated recordings reset their clock."""
    starts = np.flatnonzero(is_keyframe)
    latest = np.maximum.reduceat(seconds, starts)[:-1]
    next_times = seconds[starts[1:]]
    shifts = np.zeros_like(seconds)
    shifts[starts[1:]] = np.where(next_times < latest, latest + 1 / rate - next_times, 0)
    return seconds + shifts.cumsum()
