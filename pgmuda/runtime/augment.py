"""Random changes to each row that should leave its label alone."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class Augment(nn.Module):
    """Perturbs every row independently, on its device, in training and evaluation mode alike.

    Drawn uniformly within ±: `rotate` (degrees), `scale` (a share of the size), `shear`, `shift`
    (pixels) and `intensity` (a share of the contrast, and half that in brightness). `invert` is
    the chance of swapping an image's dark and light, and `noise` a Normal's standard deviation.
    `erase` is the side of a square, as a share of the image's, that is filled with the image's
    mean (DeVries and Taylor 2017, Cutout). Only `noise` applies to vectors.
    """

    def __init__(
        self,
        rotate: float = 0,
        scale: float = 0,
        shear: float = 0,
        shift: float = 0,
        noise: float = 0,
        intensity: float = 0,
        invert: float = 0,
        erase: float = 0,
    ) -> None:
        super().__init__()
        if min(rotate, scale, shear, shift, noise, intensity, invert, erase) < 0:
            raise ValueError("the amounts of an augmentation can't be negative")
        if scale >= 1 or invert > 1:
            raise ValueError("scale is a share below 1, such as 0.1, and invert a probability")
        self.rotate, self.scale, self.shear, self.shift = rotate, scale, shear, shift
        self.noise, self.intensity, self.invert, self.erase = noise, intensity, invert, erase

    def forward(self, values: Tensor, event_dim: int | None = None) -> Tensor:
        """Rows of 2 or 3 event dims are images. By default, so is anything of 4 dims or more."""
        if event_dim is None:
            event_dim = 3 if values.dim() >= 4 else 1
        if event_dim in (2, 3):
            channels = values.shape[-3] if event_dim == 3 else 1
            images = values.reshape(-1, channels, *values.shape[-2:])
            if self.rotate or self.scale or self.shear or self.shift:
                images = self._warp(images)
            if self.erase:
                images = self._erase(images)
            values = self._relight(images).reshape(values.shape)
        if self.noise:
            values = torch.add(values, torch.randn_like(values), alpha=self.noise)
        return values

    def _warp(self, images: Tensor) -> Tensor:
        rows, _, height, width = images.shape
        turn, zoom, slant, right, down = images.new_empty(5, rows, 1, 1).uniform_(-1, 1)
        angle, size = turn * math.radians(self.rotate), 1 + zoom * self.scale
        cos, sin = angle.cos() / size, angle.sin() / size
        # Where each pixel comes from, in pixels from the centre, so that angles hold at any shape.
        x, y = (
            torch.arange(side, dtype=images.dtype, device=images.device) - (side - 1) / 2
            for side in (width, height)
        )
        y = y.unsqueeze(1) - down * self.shift
        x = x - right * self.shift + y * (slant * self.shear)
        grid = torch.stack(
            [(cos * x - sin * y) * (2 / width), (sin * x + cos * y) * (2 / height)], -1
        )
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def _erase(self, images: Tensor) -> Tensor:
        down, across = (
            (torch.arange(side, device=images.device) + 0.5) / side
            - images.new_empty(len(images), 1).uniform_()
            for side in images.shape[-2:]
        )
        inside = (down.abs() < self.erase / 2)[:, None, :, None] & (across.abs() < self.erase / 2)[
            :, None, None
        ]
        return torch.where(inside, images.mean((2, 3), keepdim=True), images)

    def _relight(self, images: Tensor) -> Tensor:
        if self.invert:
            ends = images.amin((1, 2, 3), keepdim=True) + images.amax((1, 2, 3), keepdim=True)
            images = torch.where(torch.rand_like(ends) < self.invert, ends - images, images)
        if self.intensity:
            draws = images.new_empty(2, len(images), 1, 1, 1)
            contrast, brightness = draws.uniform_(-self.intensity, self.intensity)
            images = torch.addcmul(brightness / 2, images, 1 + contrast)
        return images
