"""One layer of a Hugging Face speech model as an encoder. It needs torch and transformers.

evalkit run PROTOCOL -s wav2vec2.py:Layer --sweep backend.layer=1,6,12
"""

import torch
from transformers import AutoModel


class Layer(torch.nn.Module):
    sample_rate = 16_000
    thread_safe = True

    def __init__(self, model: str = "facebook/wav2vec2-base-960h", layer: int = 2) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(model)
        if not 1 <= layer <= len(self.network.encoder.layers):
            raise ValueError(f"{model} has the layers 1 to {len(self.network.encoder.layers)}, and no layer {layer}")
        del self.network.encoder.layers[layer:]
        self.network.masked_spec_embed = None  # only for training; this checkpoint lacks it, so it would be random

    def forward(self, waveforms: torch.Tensor) -> torch.Tensor:
        """The layer's mean and deviation over time. This model cannot ignore padding, so it asks for no `lengths`."""
        deviations, means = torch.std_mean(waveforms, dim=1, keepdim=True)
        frames = self.network((waveforms - means) / (deviations + 1e-7)).last_hidden_state
        return torch.cat([frames.mean(dim=1), frames.std(dim=1)], dim=1)
