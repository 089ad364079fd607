"""Find, segment and track the objects in a video, with no labels, prompts or text.

Each name is imported on first use, so `import vslot` loads neither NumPy nor torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
