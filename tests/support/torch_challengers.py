"""PyTorch challengers over the inputs `a` and `b`."""

import torch
from torch import nn

from streamer.challengers.pytorch import TorchChallenger


def build_network(learning_rate=0.01, optimizer=torch.optim.Adam, output_count=1, **options):
    torch.manual_seed(0)
    hidden = nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU()
    module = nn.Sequential(*hidden, nn.Linear(16, output_count))
    return TorchChallenger(module, optimizer(module.parameters(), learning_rate), "ab", **options)


def build_saturating():
    return build_network(0.2)


def build_reinitializing():
    return build_network(0.2, reinitialize=True)
