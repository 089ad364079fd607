"""Warnings about options that have no effect or are likely to give poor results."""

from vslot.config.arguments import format_flag
from vslot.config.settings import PRESETS, Settings
from vslot.exports import FORMATS
from vslot.video import SourceClip
from vslot.video.region import Region

# an image this elongated, downscaled below this short side
STRIP_ASPECT_RATIO, MIN_SHORT_SIDE_PIXELS = 4, 112


def find_clip_warnings(settings: Settings, clip: SourceClip) -> list[str]:
    return find_setting_warnings(settings, clip.width, clip.height, clip.pixel_aspect, clip.rate)


def find_setting_warnings(
    settings: Settings, width: int, height: int, pixel_aspect: float, frame_rate: float
) -> list[str]:
    warnings, region = [], Region(width, height, settings)
    short_side, long_side = sorted((region.width * pixel_aspect, region.height))
    scaled_short_side = settings.size * short_side / long_side
    if long_side >= STRIP_ASPECT_RATIO * short_side and scaled_short_side < min(
        MIN_SHORT_SIDE_PIXELS, short_side
    ):
        warnings.append(
            f"the image is a strip that shrinks to {scaled_short_side:.0f} pixels across, "
            "so objects may be missed; use --crop or a larger --size"
        )
    if settings.tracker != "merger" and not settings.has_prompts:
        tracker = f"--tracker {settings.tracker} does not merge slots"
        if settings.objects and settings.objects < settings.slots:
            warnings.append(
                f"{tracker}, so --objects keeps only the first {settings.objects} of {settings.slots}; "
                "use --tracker merger to find whole objects"
            )
        elif settings.keys == "head" and settings.slots >= Settings.slots:
            warnings.append(f"{tracker}, so objects are oversegmented; set --slots to about their number")
    if settings.init == "gaussian" and settings.keys == "features" and not settings.model:
        warnings.append("--init gaussian without --model gives slots that are nearly identical")
    if settings.fps and settings.fps > 1.05 * frame_rate:
        warnings.append(f"--fps has no effect, as the source has only {frame_rate:.4g} frames per second")
    return warnings + find_unused_settings(settings)


def find_unused_settings(settings: Settings) -> list[str]:
    """Return a warning for each non-default setting that other settings make ineffective."""
    unused = {}  # setting name: reason; a later reason replaces an earlier one
    if settings.keys == "features":
        unused["all_slots"] = "with --keys features, where every slot gets an id"
    if settings.saliency != "grounded":
        unused |= dict.fromkeys(("alpha", "radius"), f"with --saliency {settings.saliency}")
    if settings.init == "gaussian":
        unused |= dict.fromkeys(("saliency", "alpha", "radius"), "with --init gaussian, which has no seeds")
    else:
        unused["seed"] = "without --init gaussian"
    if settings.propagator != "sam2":
        unused["sam_size"] = "without --propagator sam2"
    if settings.init != "dtst":
        unused["reseed_threshold"] = "without --init dtst"
    if settings.objects:
        unused["memory"] = "with --objects, where lost tracks never expire"
    if settings.tracker != "merger":
        unused |= dict.fromkeys(
            ("merge_threshold", "memory", "min_score"), f"with --tracker {settings.tracker}"
        )
    return [
        f"{format_flag(name)} has no effect {cause}"
        for name, cause in unused.items()
        if getattr(settings, name) not in (getattr(Settings, name), PRESETS[settings.preset].get(name))
    ]


def find_unused_export_options(format: str, **flags: bool) -> list[str]:
    unused = [
        name for name, is_given in flags.items() if is_given and name not in FORMATS[format].supported_options
    ]
    return [f"{format_flag(name)} has no effect with --format {format}" for name in unused]


def find_unused_render_options(fill: bool, opacity: float | None, labels: bool, has_names: bool) -> list[str]:
    warnings = []
    if opacity is not None and not fill:
        warnings.append("--opacity has no effect with --no-fill")
    if has_names and not labels:
        warnings.append("--label has no effect with --no-labels")
    return warnings
