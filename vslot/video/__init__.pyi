from .paths import validate_input_path as validate_input_path
from .selection import SourceClip as SourceClip
from .selection import open_clip as open_clip
from .writer import VideoWriter as VideoWriter
