"""Converts prompts to masks, and propagates them through the keyframes of a clip."""
