"""Track edits and review events. Does not import torch."""
