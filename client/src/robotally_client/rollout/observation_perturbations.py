"""Perturbations of a policy's inputs. They do not change the simulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def add_sensor_noise(observation: Any, sigma: float, rng: np.random.Generator) -> Any:
    """Return a copy with Gaussian noise of standard deviation `sigma` on each float value."""
    if isinstance(observation, Mapping):
        return {key: add_sensor_noise(value, sigma, rng) for key, value in observation.items()}
    if isinstance(observation, tuple):
        return tuple(add_sensor_noise(value, sigma, rng) for value in observation)
    values = np.asarray(observation)
    if values.dtype.kind != "f":
        return observation
    return (values + rng.normal(0, sigma, values.shape)).astype(values.dtype)


def add_image_noise(image: Any, sigma: float, rng: np.random.Generator) -> Any:
    """Return a copy of a uint8 `image` with Gaussian noise of standard deviation 255 `sigma`."""
    noisy_image = image + rng.standard_normal(image.shape, np.float32) * (255 * sigma)
    return noisy_image.round().clip(0, 255).astype(np.uint8)


def add_typos(instruction: str, fraction: float, rng: np.random.Generator) -> str:
    """Delete one character from `fraction` of the words, rounded up."""
    words = instruction.split()
    word_order, relative_offsets = rng.permutation(len(words)), rng.random(len(words))
    for index in word_order[: int(np.ceil(round(fraction * len(words), 9)))]:
        offset = int(relative_offsets[index] * len(words[index]))
        words[index] = words[index][:offset] + words[index][offset + 1 :]
    return " ".join(filter(None, words))
