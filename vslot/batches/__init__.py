"""Batch processing: clip discovery, distribution over a cluster, and the summary."""
