"""Parses point, box and mask prompts, and validates them against a clip."""
