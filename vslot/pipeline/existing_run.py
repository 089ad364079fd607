"""Checks of an existing run in the output directory, before it is resumed or replaced."""

from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path

from vslot.errors import VslotError
from vslot.io.output_directory import OutputDirectory
from vslot.storage.corrections import MASK_PATTERN, MaskCorrections, get_mask_name
from vslot.storage.run import OVERLAY_FILE, REPORT_FILE, REVIEW_FILE, TRACKS_FILE, Run
from vslot.storage.tracks import write_tracks_csv


def describe_difference(existing: Run, requested: Run) -> str | None:
    """Describe how `existing` differs from `requested`, or return None. Files are compared by digest."""
    if existing.source.digest != requested.source.digest:
        return "of another source"
    if existing.model_digest != requested.model_digest:
        return "with another model" if existing.model_digest else "without a model"
    if existing.prompts_digest != requested.prompts_digest:
        return "with other prompts" if existing.prompts_digest else "without --prompts"
    changed = [
        f"{name}={value}"
        for name, value in asdict(existing.settings).items()
        if name not in ("model", "ignore_mask", "prompts") and value != getattr(requested.settings, name)
    ]
    if changed:
        return "with " + ", ".join(changed)
    return "with another ignore mask" if existing.source.mask_digest != requested.source.mask_digest else None


def validate_same_job(existing: Run, requested: Run) -> None:
    if existing.complete:
        raise VslotError(f"{existing.path}: holds a finished run")
    if mismatch := describe_difference(existing, requested):
        raise VslotError(f"{existing.path}: holds an unfinished run {mismatch}")


def validate_resumable(existing: Run, requested: Run) -> None:
    if (existing.vslot, existing.format) != (requested.vslot, requested.format):
        version = f"vslot {existing.vslot}, in format {existing.format}"
        raise VslotError(f"{existing.path}: holds an unfinished run of {version}")
    existing.validate_store()  # detect a missing window before hours of processing


def validate_no_user_edits(directory: OutputDirectory) -> None:
    """Raise VslotError if a new run would delete a corrected mask or another output edited by the user."""
    if directory.is_user_modified(OVERLAY_FILE):
        raise VslotError(
            f"{directory.path / OVERLAY_FILE}: vslot did not write this; move it or choose another directory"
        )
    edited_names = [
        name for name in (TRACKS_FILE, REVIEW_FILE, REPORT_FILE) if directory.is_user_modified(name)
    ]
    if _is_undigested_table_edited(directory):
        edited_names.append(TRACKS_FILE)
    if edited_names:
        raise VslotError(
            f"{directory.path / edited_names[0]}: has been edited, and a new run would replace it; "
            "move it or choose another directory"
        )
    if changed := _find_edited_masks(directory):
        raise VslotError(
            f"{changed[0]}: may hold your corrections, which a new run would delete; "
            "move the masks away or choose another directory"
        )


def _is_undigested_table_edited(directory: OutputDirectory) -> bool:
    """Format 1 recorded no digests, so its tracks.csv is compared with the store."""
    table, expected_table = directory.path / TRACKS_FILE, directory.scratch / TRACKS_FILE
    if not table.exists() or any(directory.read_digests()[TRACKS_FILE]):
        return False
    try:
        write_tracks_csv(expected_table, Run.open(directory.path, unfinished=True).read_stored_rows())
    except VslotError:
        return True
    with table.open("rb") as lines, expected_table.open("rb") as expected_lines:
        return any(
            line.rstrip() != expected_line.rsplit(b",", 2)[0]  # format 1 lacks axis and length
            for line, expected_line in zip_longest(lines, expected_lines, fillvalue=b"")
        )


def _find_edited_masks(directory: OutputDirectory) -> list[Path]:
    corrections = MaskCorrections(directory.path, [])
    candidates = {
        file.stem for file in directory.path.glob(MASK_PATTERN) if corrections.may_differ(file.stem)
    }
    if candidates:
        with suppress(VslotError):  # masks that cannot be compared with the store count as edited
            existing, stored_names = Run.open(directory.path, unfinished=True), set()
            for result in existing.read_stored_masks():
                stored_names.add(result.name)
                if result.name in candidates and corrections.apply(result) is result:
                    candidates.remove(result.name)
            if existing.format == 1 and not existing.complete:  # format 1 wrote its PNGs before its store
                candidates &= stored_names
    return [directory.path / get_mask_name(name) for name in sorted(candidates)]
