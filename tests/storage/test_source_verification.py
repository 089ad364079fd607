from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.fakes import write_fake_run
from tests.video.dicom_samples import write_dicom
from tests.video.samples import create_gray_frames
from vslot.errors import VslotError
from vslot.storage.source_verification import open_verified_source
from vslot.video.reader import hash_files

pytestmark = pytest.mark.usefixtures("fake_session")


def create_legacy_run(directory, files, **options):
    """Return a run of an earlier release, which read each file or page as one frame at 24 fps."""
    run = write_fake_run(
        np.repeat(create_gray_frames(24)[..., None], 3, -1), directory / "run", options=options, overlay=False
    )
    return replace(run, source=replace(run.source, digest=hash_files(files)))


def write_images(directory, names, frames):
    directory.mkdir()
    for name, gray in zip(names, frames, strict=False):
        if gray.ndim == 2:
            Image.fromarray(gray).save(directory / name)
        else:
            tifffile.imwrite(directory / name, gray)
    return [directory / name for name in names]


@pytest.mark.parametrize("kind", ["stacks", "timestamps", "one header", "channels", "dicom"])
def test_a_source_that_is_now_read_differently_is_rejected_with_the_cause(tmp_path, kind):
    source = tmp_path / {"one header": "a.tif", "channels": "a.tif"}.get(kind, "a")
    files = [source]
    if kind == "stacks":
        files = write_images(source, ["0.tif", "1.tif"], [create_gray_frames(), create_gray_frames()])
    elif kind == "timestamps":
        files = write_images(source, ["0.5.png", "0.6.png", "0.58.png"], create_gray_frames())
    elif kind == "one header":
        tifffile.imwrite(source, create_gray_frames(), imagej=True, truncate=True, metadata={"axes": "TYX"})
    elif kind == "channels":
        tifffile.imwrite(
            source, np.stack([create_gray_frames()] * 2, 1), imagej=True, metadata={"axes": "TCYX"}
        )
    else:
        write_dicom(source, create_gray_frames())
    with pytest.raises(VslotError, match="in another order or as another number of frames"):
        open_verified_source(create_legacy_run(tmp_path, files, start=0.3), source)


def test_an_unchanged_directory_is_accepted_and_a_changed_one_rejected(tmp_path):
    files = write_images(
        tmp_path / "a", [f"take_1.{n}.tif" for n in range(24)], create_gray_frames(24) * np.uint16(4)
    )
    run = create_legacy_run(tmp_path, files)
    assert open_verified_source(run, tmp_path / "a").count == 24
    files[3].unlink()
    with pytest.raises(VslotError, match="the content is not what"):
        open_verified_source(run, tmp_path / "a")


@pytest.mark.parametrize("options", [{}, {"start": 0.5, "fps": 6}, {"fps": 12}])
def test_a_stack_keeps_the_frame_times_of_its_run(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, create_gray_frames(24), imagej=True, metadata={"axes": "TYX", "finterval": 0.03})
    new = write_fake_run(path, tmp_path / "new", options=options, overlay=False)
    for run in (create_legacy_run(tmp_path, [path], **options), new):
        actual = [(frame.index, frame.time) for frame in open_verified_source(run, path).frames()]
        assert actual == [(result.index, result.time) for result in run.masks()]
