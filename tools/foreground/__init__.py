"""The generator of static-camera scenes, and the training of the foreground network and track score."""
