"""The yardsticks that are whole programs: python -m benchmarks.peers decode|decode-threaded|mog2 VIDEO."""

import sys


def decode(video: str, threaded: bool) -> None:
    import av

    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.thread_type, stream.thread_count = ("AUTO", 0) if threaded else ("NONE", 1)
        for _ in container.decode(stream):
            pass


def mog2(video: str) -> None:
    import cv2

    capture, subtractor = cv2.VideoCapture(video), cv2.createBackgroundSubtractorMOG2()
    while (frame := capture.read()[1]) is not None:
        subtractor.apply(frame)


if __name__ == "__main__":
    _, peer, video = sys.argv
    mog2(video) if peer == "mog2" else decode(video, threaded=peer == "decode-threaded")
