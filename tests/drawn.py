"""A synthetic mammogram and a synthetic ultrasound scan."""

import cv2
import numpy as np


def noise(seed, shape, down, across):
    values = np.random.default_rng(seed).normal(size=shape).astype("f4")
    values = cv2.GaussianBlur(values, (0, 0), sigmaX=across, sigmaY=down)
    return values / values.std()


def breast(seed):
    """Half an ellipse on the left, with a bright mass at row 150 and column 60."""
    y, x = np.mgrid[:400, :320]
    thickness = np.sqrt((1 - ((y - 200) / 170) ** 2 - (x / 190) ** 2).clip(0))
    mass = np.hypot(y - 150, x - 60) < 10
    image = (0.2 + 0.3 * thickness + 0.04 * noise(seed, y.shape, 2, 2) + 0.3 * mass) * (
        thickness > 0
    )
    return image.clip(0, 1).astype("f4"), mass


def scan(seed):
    fading = np.linspace(0.5, 0.2, 300)[:, None]
    return (fading * np.exp(0.35 * noise(seed, (300, 360), 1, 3.5))).clip(0, 1).astype("f4")
