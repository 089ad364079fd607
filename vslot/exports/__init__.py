"""Export formats, one per module. The CLI imports this table, so it imports no heavy library.

A format's module has `write(clip, path)`, or `write(clips, path)` if all clips share one file.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    help: str
    suffix: str = ""  # empty if a clip is written as a directory
    shared_stem: str = ""  # stem of the single file for all clips, if any
    patterns: tuple[str, ...] = ("",)  # globs of a clip's files, appended to its name and the suffix
    uses_bare_names: bool = False  # evaluators look clips up by their bare names
    sidecar_patterns: tuple[str, ...] = ()  # globs of the files that accompany the shared file
    video_suffix: str = ""  # output suffix that selects the module's `write_video`
    supported_options: tuple[str, ...] = ()  # of the options that only some formats use

    @property
    def file_suffix(self) -> str:
        """The suffix of a single-file output. Empty if the output must be a directory."""
        return "" if self.sidecar_patterns else self.suffix or self.video_suffix


PNG_PATTERN = "/[!.]*.png"
ID_TABLE_SUFFIX = ".ids.csv"

FORMATS = {
    "davis": Format(
        "Indexed PNGs of the 20 best tracks, renumbered.",
        patterns=(PNG_PATTERN, ID_TABLE_SUFFIX),
        uses_bare_names=True,
    ),
    "ytvis": Format(
        "YouTube-VIS results.", ".json", shared_stem="results", supported_options=("label", "classes")
    ),
    "coco": Format(
        "COCO instances with track ids.",
        ".json",
        shared_stem="instances",
        supported_options=("label", "classes", "source"),
    ),
    "mots": Format("MOTS text with masks.", ".txt", uses_bare_names=True),
    "mot": Format("MOTChallenge text with boxes.", ".txt", uses_bare_names=True),
    "cvat": Format(
        "CVAT 1.1 XML with polygon tracks.", ".xml", supported_options=("label", "classes", "source")
    ),
    "csv": Format(
        "One table of positions by clip, frame and time.",
        ".csv",
        shared_stem="tracks",
        supported_options=("label",),
    ),
    "summary": Format(
        "One table of each track's time, distance, speed and zone visits.",
        ".csv",
        shared_stem="summary",
        supported_options=("label", "zone", "pixels_per_unit"),
    ),
    "dlc": Format(
        "DeepLabCut's table of centers, for the movement package.", ".csv", supported_options=("label",)
    ),
    "ctc": Format(
        "Cell Tracking Challenge results, with lineage.",
        patterns=("/mask[0-9]*.tif", "/res_track.txt", ID_TABLE_SUFFIX),
        uses_bare_names=True,
    ),
    "yolo": Format(
        "A YOLO segmentation data set, with the source's images.",
        ".yaml",
        shared_stem="data",
        sidecar_patterns=("images/[!.]*.jpg", "labels/[!.]*.txt"),
        supported_options=("label", "classes", "source", "every"),
    ),
    "npz": Format("NumPy arrays of ids.", ".npz", supported_options=("label",)),
    "embeddings": Format(
        "NumPy arrays of each object's feature and slot vector per keyframe.",
        ".npz",
        supported_options=("source",),
    ),
    "matte": Format(
        "Black and white PNGs, a directory per object.",
        patterns=("/[0-9]*" + PNG_PATTERN,),
        supported_options=("soft",),
    ),
    "cutout": Format(
        "The objects alone, as RGBA PNGs or as one video with alpha.",
        patterns=(PNG_PATTERN,),
        video_suffix=".mov",
        supported_options=("source", "soft"),
    ),
}
