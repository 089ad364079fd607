"""What a camera and its codec do to an image."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tools.foreground.textures import blur_image, make_noise, sample_log_uniform, sample_optional


@dataclass(frozen=True)
class Camera:
    blur_sigma: float
    sharpening: float
    noise_sigma: float
    noise_wavelength: float
    shot_noise: float
    shake_pixels: float  # what remains after alignment
    flicker: float
    is_monochrome: bool
    jpeg_quality: int  # 0 for no compression

    @classmethod
    def sample(cls, rng: Generator, contrast: float, monochrome_probability: float) -> Camera:
        """The noise is limited by `contrast`, the signal of the objects in gray levels."""
        return cls(
            blur_sigma=sample_log_uniform(rng, 0.3, 1.1),
            sharpening=sample_optional(rng, 0.2, 0.3, 1.2),
            noise_sigma=sample_log_uniform(rng, 0.3, min(max(0.16 * contrast, 0.6), 9)),
            noise_wavelength=rng.choice([1, 1, 1.5, 2.5]),
            shot_noise=sample_optional(rng, 0.3, 0, 1),
            shake_pixels=sample_optional(rng, 0.35, 0.05, 0.7),
            flicker=sample_optional(rng, 0.4, 0, 0.03),
            is_monochrome=rng.random() < monochrome_probability,
            jpeg_quality=int(sample_optional(rng, 0.5, 35, 95)),
        )

    def capture(self, rng: Generator, image: np.ndarray) -> np.ndarray:
        if self.shake_pixels:
            transform = np.column_stack([np.eye(2), rng.normal(0, self.shake_pixels, 2)])
            image = cv2.warpAffine(image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        noise = self.noise_sigma * make_noise(rng, image.shape, self.noise_wavelength)
        noise *= 1 + self.shot_noise * (np.sqrt(gray.clip(0) / 60) - 0.7)
        image = blur_image(gray if self.is_monochrome else image, self.blur_sigma)
        if self.sharpening:
            image += self.sharpening * (image - blur_image(image, 1.5))
        image *= 1 + rng.normal(0, self.flicker)
        image += noise if self.is_monochrome else cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB)
        pixels = image.clip(0, 255).astype(np.uint8)
        if self.jpeg_quality:
            encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])[1]
            pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if self.is_monochrome else pixels
