"""A plain PyTorch module as an encoder. Its weights are random until it is given a checkpoint.

evalkit run PROTOCOL -s plain.py:Tdnn --set backend.checkpoint=weights.pt
"""

import torch
from torch import nn

FRAME, HOP, KERNEL = 400, 160, 5


class Tdnn(nn.Module):
    sample_rate = 16_000
    thread_safe = True  # `forward` writes to nothing, so several threads may call it at once

    def __init__(self, channels: int = 64) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(FRAME))
        self.frames = nn.Sequential(nn.Conv1d(FRAME // 2 + 1, channels, KERNEL), nn.ReLU(), nn.BatchNorm1d(channels))
        self.project = nn.Linear(channels, channels)

    def forward(self, waveforms: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        """(batch, channels) from (batch, samples). Frames that reach into the padding stay out of the mean."""
        spectra = torch.stft(waveforms, FRAME, HOP, window=self.window, center=False, return_complex=True)
        frames = self.frames(torch.log(spectra.abs() + 1e-3))
        counts = (lengths - FRAME) // HOP + 1 - (KERNEL - 1)
        is_real = torch.arange(frames.shape[2], device=frames.device) < counts[:, None]
        return self.project((frames * is_real[:, None]).sum(dim=2) / counts[:, None])
