"""The small networks of Karabağ et al. 2019. They are called U-Nets there, but have no skips."""

from torch import nn


def patchnet(num_classes: int, in_channels: int, layers: int = 15) -> nn.Sequential:
    """Return the network of 15 or 20 layers, as MATLAB counts them."""
    if layers not in (15, 20):
        raise ValueError(f"layers must be 15 or 20, got {layers}")
    stages = layers // 5 - 1
    network = nn.Sequential()
    for stage in range(stages):
        network.extend([nn.Conv2d(64 if stage else in_channels, 64, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)])
    network.extend([nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(True)])
    for stage in range(stages):
        network.extend([nn.ConvTranspose2d(num_classes if stage else 64, 64, 4, 2, 1), nn.Conv2d(64, num_classes, 1)])
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network
