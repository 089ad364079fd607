"""The frame loop, the factory of its components, and the runner that stores its results."""
