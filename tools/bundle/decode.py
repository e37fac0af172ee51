"""Times a decoding loop, whose cache grows on the device, in Tenon and in PyTorch. Prints the times as JSON.

Both sides are fed the same tokens from the host, and bring each step's logits back. PyTorch gets a CUDA graph for each
length of the cache.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import tenon
from architectures import Network
from feeds import GPT2_CACHE, Feed
from race import Compute, ms_per_call, time_both_ways
from seeded_model import error_of, in_type, make_network, parser_for, tensors_of

FIRST_LENGTH = 16
CACHE_NAMES = [f"past_{index}" for index in range(2 * GPT2_CACHE.layers)]


def steps_of(tokens: int, dtype: str) -> list[Feed]:
    """Only the first has a cache."""
    steps = [in_type(GPT2_CACHE.step(FIRST_LENGTH), dtype)]
    for past in range(FIRST_LENGTH + 1, FIRST_LENGTH + tokens):
        mask = np.ones((1, past + 1), np.int64)
        steps.append({"tokens": np.array([[7 * past]]), "mask": mask, "positions": np.array([[past]])})
    return steps


def pytorch_loop(
    network: Network, steps: list[Feed], device: str, wrap: Callable[[Compute], Compute]
) -> Callable[[], torch.Tensor]:
    sources = [tensors_of(step)[:3] for step in steps]
    inputs = [[source.to(device, copy=True) for source in step] for step in sources]
    first_cache = tensors_of(steps[0], device)[3:]
    cache = list(first_cache)

    def step(operands: list[torch.Tensor]) -> list[torch.Tensor]:
        outputs: list[torch.Tensor] = network(*operands, *cache)
        cache[:] = outputs[1:]
        return outputs

    # Each graph reads the cache where the one before leaves it.
    computes = [wrap(partial(step, operands)) for operands in inputs]

    def loop() -> torch.Tensor:
        cache[:] = first_cache
        for compute, operands, given in zip(computes, inputs, sources, strict=True):
            for operand, source in zip(operands, given, strict=True):
                operand.copy_(source, non_blocking=True)
            logits = compute()[0].cpu()
        return logits

    return loop


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--backends", required=True)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--precision", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--tolerance", type=float, required=True)
    parser.add_argument("--tokens", type=int, required=True)
    arguments = parser.parse_args()
    device, steps = arguments.device, steps_of(arguments.tokens, arguments.dtype)
    network = make_network(arguments.model, arguments.dtype, arguments.precision == "tf32").to(device)
    program = tenon.load(arguments.file, backends=arguments.backends.split(","), config=arguments.config)
    context = program.context(carry={f"output_{place + 1}": name for place, name in enumerate(CACHE_NAMES)})

    def own_loop() -> torch.Tensor:
        for step in steps:
            logits = context.run(step)["output_0"]
        return torch.from_numpy(logits)

    def ms_per_token(loop: Callable[[], torch.Tensor]) -> float:
        return ms_per_call([loop], arguments.seconds) / len(steps)

    own_ms = ms_per_token(own_loop)
    error = error_of(own_loop(), pytorch_loop(network, steps, device, lambda compute: compute)())
    if not error <= arguments.tolerance:
        sys.exit(f"the last logits differ from PyTorch's by {error:.2g}, and may by {arguments.tolerance:.2g}")
    times = time_both_ways(lambda wrap: ms_per_token(pytorch_loop(network, steps, device, wrap)), device)
    print(json.dumps(times | {"own_ms": own_ms}))


if __name__ == "__main__":
    main()
