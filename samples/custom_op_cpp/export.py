"""Exports a PyTorch model that uses SwiGLU to the working directory, with an input and PyTorch's output."""

# mypy: disable-error-code=import-not-found, allow-subclassing-any

from pathlib import Path

import numpy as np
import torch


def swiglu(x: torch.Tensor, beta: float) -> torch.Tensor:
    if torch.onnx.is_in_onnx_export():
        shape = (*x.shape[:-1], x.shape[-1] // 2)
        return torch.onnx.ops.symbolic("example.swiglu::SwiGLU", [x], {"beta": beta}, dtype=x.dtype, shape=shape)
    gate, value = x.chunk(2, dim=-1)
    return gate * torch.sigmoid(beta * gate) * value


class FeedForward(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = torch.nn.Linear(16, 128)
        self.down = torch.nn.Linear(64, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(swiglu(self.up(x), beta=1.5))


torch.manual_seed(0)
model = FeedForward().eval()
x = torch.randn(3, 16)
torch.onnx.export(model, (x,), "feed_forward.onnx", output_names=["y"], dynamic_shapes={"x": {0: "batch"}})

for file, tensor in {Path("inputs/x.npy"): x, Path("expected/y.npy"): model(x)}.items():
    file.parent.mkdir(exist_ok=True)
    np.save(file, tensor.detach().numpy())
