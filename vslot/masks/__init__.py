"""Converts keyframe label maps to full-resolution id masks for every frame."""
