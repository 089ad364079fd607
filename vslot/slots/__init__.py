"""The papers' equations: saliency, seeds, Slot Attention, the merger and DTST."""
