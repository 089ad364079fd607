"""Detection in every frame of a static camera, with a network that compares it with the background."""
