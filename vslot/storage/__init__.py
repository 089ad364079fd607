"""The run and model directories: metadata, the store and migrations. Does not import torch."""
