"""DINOv2, the object head, and the feature cache."""

import os

# Otherwise importing OpenVINO sends telemetry, and writes a client id to the home directory.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
