"""Refinement of the track ids of a file, once the whole clip is known."""
