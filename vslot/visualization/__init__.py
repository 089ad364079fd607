"""Overlays, heat maps and the HTML report. Does not import torch."""
