"""Check a GPU against the CPU on rendered clips, and print its frame rate with a profile by stage."""

import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import click

import vslot
from benchmarks.footage import write_looped_clip, write_video
from benchmarks.speed import select_names
from tools.swarms import swarm
from vslot.evaluation import score_clip

DEMO = Path("assets/demo.mp4")
SEGMENT_OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"preset": "paper"},
    "dtst": {"init": "dtst"},
    "prompts": {"point": "296,90@12"},
}
# The least mBO-F against the CPU's float32 masks. The papers' slots divide textures, so rounding moves them.
MIN_AGREEMENT, MIN_PAPER_AGREEMENT = 90.0, 70.0
MAX_LOSS_DEVIATION = 0.1  # relative to the CPU's

type Outcome = tuple[bool, str]  # whether a check passed, and what it measured


def compare_masks(source: Any, device: str, min_agreement: float = MIN_AGREEMENT, **options: Any) -> Outcome:
    segment = partial(vslot.segment, source, end=1.0, cache=False, **options)
    expected, agreements = segment(device="cpu", precision="float32").masks, {}
    for precision in ("float32", "auto"):
        pairs = zip(segment(device=device, precision=precision).masks, expected, strict=True)
        agreements[precision] = score_clip(pairs, boundaries=False)["mBO-F"]
    has_passed = bool(expected.any()) and all(value > min_agreement for value in agreements.values())
    return has_passed, ", ".join(f"mBO-F {value:.1f} in {name}" for name, value in agreements.items())


def compare_training(directory: Path, device: str, recipe: str, **options: Any) -> Outcome:
    """Compare the mean loss of a short training, and then the masks of the device's model."""
    clips, losses = directory / f"clips-{recipe}", []
    clips.mkdir()
    write_looped_clip(DEMO, clips / "clip.mp4", 72)
    for number, name in enumerate(("cpu", device)):
        model = directory / f"model-{recipe}-{number}"
        trained = vslot.train(clips, model, recipe=recipe, steps=10, device=name, cache=False, **options)
        assert trained
        losses.append(fmean(trained.losses.values()))
    masks_agree, measurement = compare_masks(DEMO, device, model=str(model), **options)
    losses_agree = abs(losses[1] / losses[0] - 1) < MAX_LOSS_DEVIATION
    return masks_agree and losses_agree, f"loss {losses[1]:.4f} against {losses[0]:.4f}; {measurement}"


def time_segment(source: Path, frame_count: int, directory: Path, device: str, **options: Any) -> Outcome:
    """Time decoding, masks and overlay too, but not the imports."""
    clip = write_looped_clip(source, directory / f"looped-{source.stem}.mp4", frame_count, (854, 480))
    start_time = time.perf_counter()
    run = vslot.segment(clip, directory / f"run-{source.stem}", device=device, cache=False, **options)
    rate = run.frames / (time.perf_counter() - start_time)
    stages = ", ".join(f"{stage} {1000 * seconds / run.frames:.1f}" for stage, seconds in run.timings.items())
    return run.frames == frame_count, f"{rate:.0f} frames/s at 480p; ms a frame (stages overlap): {stages}"


@click.command(help=__doc__)
@click.option("--device", default="cuda", show_default=True)
@click.option("--frames", "frame_count", default=1000, show_default=True, help="Of each timed clip.")
@click.option("--size", type=int, help="The backbone's input size, if not each preset's own.")
@click.option("--checks", metavar="A,B", help="Only the checks of these names.")
def main(device: str, frame_count: int, size: int | None, checks: str | None) -> None:
    options: dict[str, Any] = {"device": device} | ({"size": size} if size else {})
    with TemporaryDirectory() as temporary:
        directory, failed = Path(temporary), []
        static = directory / "static.mp4"
        write_video(static, (frame.rgb for frame in swarm(10, 100, room=150)))
        functions: dict[str, Callable[..., Outcome]] = {
            **{
                name: partial(
                    compare_masks,
                    DEMO,
                    min_agreement=MIN_PAPER_AGREEMENT if name == "paper" else MIN_AGREEMENT,
                    **settings,
                )
                for name, settings in SEGMENT_OPTIONS.items()
            },
            "foreground": partial(compare_masks, static),
            "speed-moving": partial(time_segment, DEMO, frame_count, directory),
            "speed-static": partial(time_segment, static, frame_count, directory),
            "train": partial(compare_training, directory, recipe="correspondence"),
            "train-dtst": partial(compare_training, directory, recipe="dtst"),
        }
        for name in select_names(checks, functions):
            start_time = time.perf_counter()
            try:
                has_passed, measurement = functions[name](**options)
            except Exception:  # one run on a GPU should reveal every failure
                has_passed, measurement = False, traceback.format_exc()
            failed += [] if has_passed else [name]
            seconds = time.perf_counter() - start_time
            click.echo(f"{name:14}{'ok' if has_passed else 'FAILED':7}{seconds:4.0f} s  {measurement}")
    if failed:
        raise click.ClickException(f"failed on {device}: {', '.join(failed)}")


if __name__ == "__main__":
    main()
