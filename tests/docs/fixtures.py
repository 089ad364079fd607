"""Small fixture files with the names that the examples use, and limits that keep the examples fast."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
from PIL import Image

import vslot
from tests.docs.pages import ROOT
from tests.exports.runs import create_ytvis_annotations
from tools.swarms import swarm
from vslot.training.config import TrainingConfig
from vslot.video import VideoWriter

RESULTS = ("run", "runs", "model")
TIMES = np.arange(5) / 2
VIDEOS = {
    **dict.fromkeys(("clip.mp4", "GX010042.mp4", "GX020042.mp4"), TIMES),
    "case.mp4": [0, 1, 300, 301, 302],
    **{f"{directory}/clip.mp4": TIMES for directory in ("recordings", "cases", "videos")},
}


def limit_settings(patch):
    """Examples are parsed and checked as written. Then the size, the device and the budget are replaced."""
    settings, training = vslot.Settings.resolve, TrainingConfig.resolve

    def resolve_small_settings(**options):
        return replace(settings(**options), size=224, backbone="small", device="cpu")

    def resolve_short_training(**options):
        config, pipeline_options = training(**options)
        return replace(config, steps=1, minutes=None), pipeline_options

    patch.setattr(vslot.Settings, "resolve", resolve_small_settings)
    patch.setattr(TrainingConfig, "resolve", resolve_short_training)


def create_inputs(directory):
    masks = np.zeros((len(TIMES), 64, 96), np.uint8)
    for t, mask in enumerate(masks):
        mask[20:44, 8 + 4 * t : 32 + 4 * t] = 1
    frames = np.array([(110, 110, 110), (230, 30, 30)], np.uint8)[masks]
    for name, times in VIDEOS.items():
        (directory / name).parent.mkdir(exist_ok=True)
        with VideoWriter(directory / name, 96, 64, 2) as video:
            for frame, time in zip(frames, times, strict=True):
                video.write(frame, time)
    labeled_frames = list(swarm(2, 60))
    with VideoWriter(directory / "tank.mp4", *labeled_frames[0].rgb.shape[:2], 25) as video:
        for t, labeled_frame in enumerate(labeled_frames):
            video.write(labeled_frame.rgb, t / 25)
    for name, images in (("truth", masks), ("DAVIS/JPEGImages/480p/clip", frames)):
        (directory / name).mkdir(parents=True)
        for t, image in enumerate(images):
            Image.fromarray(image).save(directory / name / f"{t:05d}.png")
    (directory / "valid.json").write_text(json.dumps(create_ytvis_annotations({"clip": masks})))
    points = "".join(f"{t},1,{20 + 4 * t},32\n" for t in range(len(TIMES)))
    (directory / "points.csv").write_text("frame,id,x,y\n" + points)
    shutil.copytree(ROOT / "assets", directory / "assets")


def create_results(directory, inputs):
    # The untrained paper preset gives ids 1 to 7, so the examples have tracks to edit.
    vslot.segment(inputs / "clip.mp4", directory / "run", preset="paper", model="none")
    shutil.copytree(directory / "run", directory / "runs/clip")
    vslot.train(inputs / "recordings", directory / "model")


def prepare_block(block, directory, results):
    """Remove the block's outputs, and copy in fixtures for the earlier results that it may read."""
    written = set(re.findall(r"-o (\w[\w.-]*)", block))
    written |= set(re.findall(r'vslot\.(?:segment|batch|train)\([^,()]+, "(\w+)"', block))
    for path in (directory / name for name in {*written, *RESULTS}):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    for name in set(RESULTS) - written:
        shutil.copytree(results / name, directory / name)
