"""Small videos and images made for the tests."""

from fractions import Fraction

import av
import numpy as np

from vslot.video import open_clip

WIDTH, HEIGHT = 96, 64


def create_image(number):
    """Smooth, asymmetric and with a moving bar, so that frames and rotations are distinguishable."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    rgb = np.stack([40 + 2 * x, 30 + 3 * y, 200 - x - y], axis=2).astype(np.uint8)
    left = 3 * number % (WIDTH - 12)
    rgb[8:40, left : left + 12] = 250
    return rgb


def create_images(count=24):
    return [create_image(number) for number in range(count)]


def create_gray_frames(count=6):
    """Return uint8 [count, height, width] with values from 0 to 255."""
    frames = np.array(create_images(count))[..., 1]
    frames[:, 42:48, 2:8], frames[:, 42:48, 10:16] = 0, 255
    return frames


def read_pixels(source):
    return np.array([frame.rgb for frame in open_clip(source).frames()])


def compute_mean_error(a, b):
    return np.abs(a.astype(int) - b).mean()


def matches_image(rgb, number):
    """Return whether `rgb` is close to image `number`, and closer than to the adjacent images."""
    errors = [compute_mean_error(rgb, create_image(number + step)) for step in (0, -1, 1)]
    return errors[0] < min(6, *errors[1:])


def encode(path, frames=None, codec="libx264", pix_fmt="yuv420p", options=None, **attributes):
    """`attributes` may hold times, rate, muxer, title, sound, cover, convert and codec attributes."""
    frames = create_images() if frames is None else frames
    rate = Fraction(attributes.pop("rate", 12))
    times, sound = attributes.pop("times", None), attributes.pop("sound", None)
    with av.open(str(path), "w", options=attributes.pop("muxer", {})) as output:
        output.metadata["title"] = attributes.pop("title", "")
        audio = sound and output.add_stream(sound[0], 8000, layout="mono")
        stream = output.add_stream(codec, rate, options or {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if not codec.startswith("libx26"):
            stream.codec_context.bit_rate = 1_000_000
        time_base = stream.codec_context.time_base = 1 / rate if times is None else Fraction(1, 600)
        if attributes.pop("cover", False):
            stream.disposition = av.stream.Disposition.attached_pic
        convert = attributes.pop("convert", {})
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        for number, pixels in enumerate(frames):
            color = "rgb24" if pixels.dtype == np.uint8 else "rgb48le"
            frame = av.VideoFrame.from_ndarray(pixels, color if pixels.ndim == 3 else "gray16le")
            frame.color_trc = frame.color_primaries = 1
            frame = frame.reformat(format=pix_fmt, **convert)
            frame.pts, frame.time_base = number if times is None else round(times[number] * 600), time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if audio:
            frame = av.AudioFrame.from_ndarray(sound[1][None].astype(np.float32), "flt", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            output.mux(audio.encode(frame) + audio.encode(None))
    return path


def get_packet_positions(path):
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


def corrupt_bytes(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def write_field_coded_h264(path, gray_levels):
    """Flat 32x32 frames with a packet for each field, as camcorders write them and x264 cannot."""

    def golomb(*values):
        return "".join(f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1) for value in values)

    def aligned(bits):
        return bits + "0" * (-len(bits) % 8)

    def unit(kind, bits):
        bits = aligned(bits + "1")
        return bytes([0, 0, 0, 1, 0x60 | kind]) + int(bits, 2).to_bytes(len(bits) // 8)

    data = unit(7, f"{77:08b}{0:08b}{30:08b}" + golomb(0, 0, 2, 1) + "0" + golomb(1, 0) + "00100")
    data += unit(8, golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "000")
    for number, gray in enumerate(gray_levels):
        for bottom in (0, 1):
            bits = golomb(0, 7, 0) + "0000" + f"1{bottom}" + ("0" if bottom else golomb(number % 2) + "00")
            bits += golomb(0)
            for _ in range(2):  # uncompressed macroblocks
                bits = aligned(bits + golomb(25)) + f"{gray:08b}" * 256 + f"{128:08b}" * 128
            data += unit(1 if bottom else 5, bits)
    path.write_bytes(data)
    return path
