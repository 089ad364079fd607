"""Settings, presets, validation and warnings. Does not import torch."""
