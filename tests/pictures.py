"""Synthetic pictures and files for the tests."""

import cv2
import numpy as np
import pydicom
from PIL import Image


def texture(seed, height=48, width=40):
    """A uint8 picture that resembles no other seed's."""
    noise = np.random.default_rng(seed).normal(size=(height, width))
    smooth = cv2.GaussianBlur(noise, (0, 0), 1.2)
    return np.interp(smooth, (smooth.min(), smooth.max()), (0, 255)).round().astype(np.uint8)


def write(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_all(root, names):
    for seed, name in enumerate(names):
        write(root / name, texture(seed))
    return root


def write_dicom(path, pixels, bits=12, photometric="MONOCHROME2", **fields):
    dicom = pydicom.Dataset()
    dicom.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dicom.set_pixel_data(pixels, photometric, bits)
    for name, value in fields.items():
        setattr(dicom, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom.save_as(path, enforce_file_format=True)
    return path


def augmented(image, rng):
    """Turned, zoomed, shifted, perhaps mirrored, re-lit, perhaps noisy or blurred, and resized."""
    height, width = image.shape
    move = cv2.getRotationMatrix2D(
        (width / 2, height / 2), rng.uniform(-20, 20), rng.uniform(0.8, 1.2)
    )
    move[:, 2] += rng.uniform(-0.05, 0.05, 2) * width
    copy = cv2.warpAffine(image, move, (width, height)).astype(np.float32)
    copy = copy[:: rng.choice([1, -1], p=[0.85, 0.15]), :: rng.choice([1, -1])]
    copy = 255 * (copy / 255) ** rng.uniform(0.8, 1.25) * rng.uniform(0.8, 1.2)
    if rng.random() < 0.3:
        copy += rng.normal(0, rng.uniform(2, 10), copy.shape) * width / 1024
    if rng.random() < 0.3:
        copy = cv2.GaussianBlur(copy, (0, 0), rng.uniform(0.5, 2) * width / 1024)
    size = int(rng.choice([224, 300, 512]))
    return cv2.resize(
        copy.clip(0, 255).astype(np.uint8), (size, size), interpolation=cv2.INTER_AREA
    )
