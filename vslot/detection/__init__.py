"""Detectors: they find the objects in a frame, and assign no ids."""
