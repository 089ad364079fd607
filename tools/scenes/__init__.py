"""Seeded rendered scenes with exact masks: still images for training and videos for evaluation."""
