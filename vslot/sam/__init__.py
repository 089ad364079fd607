"""Redraws tracks with SAM 2. Only `network` needs the extra `vslot[sam]`."""
