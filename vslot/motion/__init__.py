"""Keyframe selection, and the optical flow between keyframes."""
