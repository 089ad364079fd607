"""Training on unlabeled or rendered footage."""
