"""Associates detections across frames, and assigns track ids."""
