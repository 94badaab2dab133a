"""A small denoiser, and how to train it with a texture loss beside L1."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, l1_loss

NOISE = 25 / 255
"""The standard deviation of the added noise, for images in 0..1."""
PATCH, BATCH, WIDTH, WINDOW = 48, 8, 16, 7

Loss = Callable[[Tensor, Tensor], Tensor]


class Denoiser(nn.Module):
    """Five convolutions that estimate the noise, which is then subtracted."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels in (1, WIDTH, WIDTH, WIDTH):
            layers += [nn.Conv2d(channels, WIDTH, 3, padding=1), nn.ReLU()]
        self.noise = nn.Sequential(*layers, nn.Conv2d(WIDTH, 1, 3, padding=1))

    def forward(self, noisy: Tensor) -> Tensor:
        return noisy - NOISE * self.noise((noisy - 0.5) / NOISE)


def deviation_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Compare the standard deviation in each window: a texture loss that knows nothing of co-occurrence."""

    def deviation(images: Tensor) -> Tensor:
        variance = avg_pool2d(images**2, WINDOW, 1) - avg_pool2d(images, WINDOW, 1) ** 2
        return variance.clamp_min(1e-6).sqrt()

    return l1_loss(deviation(prediction), deviation(target))


def add_noise(images: Tensor, generator: torch.Generator) -> Tensor:
    return images + NOISE * torch.randn(images.shape, generator=generator)


def draw_patch(images: Sequence[Tensor], generator: torch.Generator) -> Tensor:
    def below(limit: int) -> int:
        return int(torch.randint(limit, (), generator=generator))

    image = images[below(len(images))]
    top, left = (below(side - PATCH + 1) for side in image.shape[1:])
    return image[:, top : top + PATCH, left : left + PATCH]


def train_denoiser(
    images: Sequence[Tensor], steps: int, seed: int, texture_loss: Loss | None = None, weight: float = 0
) -> Denoiser:
    """Train on clean images (1, H, W). One seed gives the same first weights, patches and noise with any loss."""
    torch.manual_seed(seed)
    generator = torch.Generator().manual_seed(seed)
    model = Denoiser().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=5e-3, total_steps=steps)
    for _ in range(steps):
        clean = torch.stack([draw_patch(images, generator) for _ in range(BATCH)])
        restored = model(add_noise(clean, generator))
        loss = l1_loss(restored, clean)
        if texture_loss is not None:
            loss = loss + weight * texture_loss(restored, clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return model.eval()
