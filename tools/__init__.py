"""The scene generators, and the scripts that train the pretrained weights. Not included in the wheel."""
