import gc
import tracemalloc
from contextlib import closing
from itertools import cycle, islice

import cv2

import vslot
from vslot.video import open_clip


def test_memory_is_bounded():
    demo = open_clip("assets/demo.mp4", end=1).frames()
    frames = [cv2.resize(frame.rgb, (96, 54), interpolation=cv2.INTER_AREA) for frame in demo]
    used = []
    with closing(vslot.stream(cycle(frames + frames[::-1]), size=56, delay=1, device="cpu")) as results:
        next(results)
        tracemalloc.start()
        for frame_count in (96, 192):
            assert sum(1 for _ in islice(results, frame_count)) == frame_count
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert used[1] < used[0] + 0.8e6  # 192 frames take 3 MB
