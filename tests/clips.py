"""Videos for tests, written with PyAV alone."""

import io
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

QUIET_ENCODERS = {
    "libx264": {"preset": "veryfast", "x264opts": "cpu-independent=1"},  # or AVX-512 makes its bytes vary
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
}


def write_video(
    path,
    frames,
    fps=10,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    container=None,
    ticks=None,
    rotation=0,
    muxer=None,
    **options,
):
    """Encode grey (uint8 or uint16) or RGB arrays, and return `path`.

    `ticks` are the frames' times in units of 1/fps. `muxer` holds the container's options, and `options`
    the encoder's, such as g=20, bf=0, crf=18 or x264_params="open-gop=1".
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {name.replace("_params", "-params"): str(value) for name, value in options.items()}
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(f"file:{path}", "w", format=container, container_options=muxer or {}) as output:
        stream = output.add_stream(codec, rate=rate, options=QUIET_ENCODERS.get(codec, {}) | options)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = pix_fmt, 1
        if rotation:
            stream.set_display_rotation(rotation)
        reformatter = av.video.reformatter.VideoReformatter()
        for number, pixels in enumerate(frames):
            if number == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            layout = "rgb24" if pixels.ndim == 3 else "gray16le" if pixels.dtype == np.uint16 else "gray"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout)
            limited = {"dst_color_range": "MPEG"} if pix_fmt.startswith("yuv4") else {}
            frame = reformatter.reformat(frame, format=pix_fmt, threads=1, **limited)
            frame.pts, frame.time_base = number if ticks is None else int(ticks[number]), 1 / rate
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def remux(source, path, *, container=None, edit=None, shift=0, rotation=0, bsf=None, muxer=None):
    """Copy a video's packets, `shift` seconds later. `edit(number, data)` gives new bytes or None."""
    with (
        av.open(io.BytesIO(Path(source).read_bytes())) as original,
        av.open(f"file:{path}", "w", format=container, container_options=muxer or {}) as output,
    ):
        video = original.streams.video[0]
        stream = output.add_stream_from_template(video)
        if rotation:
            stream.set_display_rotation(rotation)
        rewrite = av.BitStreamFilterContext(bsf or "null", video, stream)
        packets = (new for old in original.demux(video) if old.size for new in rewrite.filter(old))
        for number, packet in enumerate(packets):
            data = edit(number, bytes(packet)) if edit else bytes(packet)
            if data is not None:
                copy, ticks = av.Packet(data), round(shift / video.time_base)
                copy.pts, copy.dts = packet.pts + ticks, None if packet.dts is None else packet.dts + ticks
                copy.time_base, copy.duration = video.time_base, packet.duration
                copy.is_keyframe, copy.stream = packet.is_keyframe, stream
                output.mux(copy)
    return Path(path)


def join(path, *parts):
    Path(path).write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return Path(path)


# File name -> (when its events start, in seconds and to within 0.6; the exit status of `bgs run`).
AWKWARD = {
    "base.mp4": ((20,), 0),
    "variable-rate.mp4": ((20,), 0),
    "wrong-header-rate.ts": ((20,), 0),
    "open-gop.ts": ((20,), 0),
    "late-start.ts": ((20,), 0),
    "clock-reset.ts": ((20, 50), 0),
    "bare.h264": ((20,), 0),
    "size-change.ts": ((20,), 0),
    "rotated.mp4": ((20,), 0),
    "ten-bit.mp4": ((20,), 0),
    "thermal-16-bit.mkv": ((20,), 0),
    "Einfahrt Süd [1] 100%d.mp4": ((20,), 0),
    "corrupt.mp4": ((20,), 3),
    "truncated.mp4": ((), 3),
    "no-index.mp4": ((), 3),
    "empty.mp4": ((), 3),
    "infrared-switch.mp4": ((20,), 0),
    "burned-in-clock.mp4": ((20,), 0),
    "keyframe-pulse.mp4": ((20,), 0),
    "shake.mp4": ((20,), 0),
    "tiny-object.mp4": ((20,), 0),
    "present-at-start.mp4": ((0,), 0),
}


def build_awkward(folder):
    """Write every clip of AWKWARD: 30 s at 10 fps, which a white square crosses from 20 to 24 s."""
    folder = Path(folder)
    scene = _crossing(_bars(), 40)
    base = write_video(folder / "base.mp4", scene, g=20, bf=0)
    _awkward_times(folder, base, scene)
    _awkward_pictures(folder, base, scene)
    _awkward_damage(folder, base)
    _awkward_scenes(folder, scene)
    return folder


def _bars():
    """Colour bars with little contrast, so that white stands out from all of them."""
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    row = np.array(colours)[np.arange(320) * 7 // 320]
    picture = np.empty((240, 320, 3), np.uint8)
    picture[:160], picture[160:180], picture[180:] = 75 + 80 * row, 75 + 80 * row[::-1], 80 + 90 * row[:, 2:]
    return picture


def _crossing(background, size):
    frames = [background] * 300
    for number in range(200, 240):
        left = 7 * (number - 200)
        frames[number] = background.copy()
        frames[number][60 : 60 + size, left : left + size] = 255
    return frames


def _awkward_times(folder, base, scene):
    kept = [number for number in range(300) if number >= 150 or number % 5 == 0]
    write_video(folder / "variable-rate.mp4", [scene[number] for number in kept], ticks=kept, bf=0)
    remux(base, folder / "wrong-header-rate.ts", bsf="h264_metadata=tick_rate=200")
    open_gop = "open-gop=1:keyint=25:min-keyint=25:scenecut=0:bframes=3:b-adapt=0"
    write_video(folder / "open-gop.ts", scene, x264_params=open_gop)
    late = remux(base, folder / "late-start.ts", shift=5000)
    join(folder / "clock-reset.ts", late, late)
    remux(base, folder / "bare.h264")


def _awkward_pictures(folder, base, scene):
    path = folder / "size-change.ts"
    small = write_video(path, scene[:150], bf=0).read_bytes()
    write_video(path, (cv2.resize(frame, (640, 480)) for frame in scene[150:]), ticks=range(150, 300), bf=0)
    path.write_bytes(small + path.read_bytes())
    remux(base, folder / "rotated.mp4", rotation=90)
    write_video(folder / "ten-bit.mp4", scene, codec="libx265", pix_fmt="yuv420p10le")
    counts = (7000 + cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.uint16) for frame in scene)
    write_video(folder / "thermal-16-bit.mkv", counts, codec="ffv1", pix_fmt="gray16le")
    join(folder / "Einfahrt Süd [1] 100%d.mp4", base)


def _awkward_damage(folder, base):
    noise = np.random.default_rng(0)
    remux(
        base, folder / "corrupt.mp4", edit=lambda n, data: noise.bytes(len(data)) if 100 <= n <= 115 else data
    )
    whole = remux(base, folder / "truncated.mp4", muxer={"movflags": "+faststart"}).read_bytes()
    (folder / "truncated.mp4").write_bytes(whole[: len(whole) * 6 // 10])
    (folder / "no-index.mp4").write_bytes(base.read_bytes()[: base.stat().st_size // 2])
    (folder / "empty.mp4").touch()


def _awkward_scenes(folder, scene):
    def infrared(frame):
        return cv2.add(cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB), (60,) * 3)

    def with_clock(frame, number):
        frame = cv2.rectangle(frame.copy(), (8, 198), (124, 222), (0, 0, 0), cv2.FILLED)
        text = f"00:00:{number // 10:02d}"
        return cv2.putText(frame, text, (10, 218), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (255, 255, 255), 2)

    def shaken(frame, number):
        left = 10 + (round(6 * np.sin(2 * number)) if 80 <= number <= 120 else 0)
        return frame[10:230, left : left + 300]

    noise = np.random.default_rng(0)
    grain = noise.normal(0, 16, (480, 640, 1)).astype(np.int16)
    corners = noise.integers(0, (240, 320), (300, 2))
    noisy = (
        (frame + grain[y : y + 240, x : x + 320]).clip(0, 255).astype(np.uint8)
        for frame, (y, x) in zip(scene, corners, strict=True)
    )
    pulse = "keyint=20:scenecut=0:ipratio=4:bframes=0"
    write_video(folder / "keyframe-pulse.mp4", noisy, qp=38, x264_params=pulse)
    write_video(folder / "infrared-switch.mp4", [*scene[:100], *map(infrared, scene[100:])])
    write_video(folder / "burned-in-clock.mp4", map(with_clock, scene, range(300)))
    write_video(folder / "shake.mp4", map(shaken, scene, range(300)))
    write_video(folder / "tiny-object.mp4", _crossing(np.full((240, 320, 3), 128, np.uint8), 6))
    write_video(folder / "present-at-start.mp4", scene[210:], bf=0)
