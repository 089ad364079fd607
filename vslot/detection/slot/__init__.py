"""The slot detector: backbone features, Slot Attention, and a descriptor for each slot."""
