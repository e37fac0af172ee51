"""The benchmark's networks in PyTorch, with random weights. Each takes a feed's tensors in order."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, nn

from feeds import GPT2_CACHE, LLAMA_CACHE, VOCABULARY

Forward = Callable[..., list[Tensor]]


class Network(nn.Module):  # type: ignore[misc]
    """Some layers, and a function of plain tensors that calls them, which is what the exporter can trace."""

    def __init__(self, layers: nn.Module, forward: Forward | None = None) -> None:
        super().__init__()
        self.layers = layers
        self.forward = forward or (lambda tensor: [layers(tensor)])


def classifier(name: str) -> Network:
    return Network(torchvision.models.get_model(name))


def deeplab() -> Network:
    model = torchvision.models.get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
    return Network(model, lambda pixels: [model(pixels)["out"]])


def unet(widths: tuple[int, ...] = (16, 32, 64, 128)) -> Network:
    def block(inputs: int, outputs: int) -> nn.Module:
        layer = torchvision.ops.Conv2dNormActivation
        return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))

    down = nn.ModuleList(map(block, (3, *widths), widths))
    up = nn.ModuleList(block(3 * width, width) for width in reversed(widths[:-1]))
    head = nn.ConvTranspose2d(widths[0], 8, kernel_size=2, stride=2)

    def forward(pixels: Tensor) -> list[Tensor]:
        skipped = [down[0](pixels)]
        for layer in down[1:]:
            skipped.append(layer(nn.functional.max_pool2d(skipped[-1], 2)))
        image = skipped.pop()
        for layer in up:
            larger = nn.functional.interpolate(image, scale_factor=2, mode="bilinear")
            image = layer(torch.cat([skipped.pop(), larger], dim=1))
        return [head(image)]

    return Network(nn.ModuleList([down, up, head]), forward)


def upscaler(width: int = 32) -> Network:
    def layer(inputs: int, outputs: int, side: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, side, padding=side // 2), nn.PReLU(outputs))

    body = [layer(3, width, 9), *(layer(width, width, 3) for _ in range(6)), layer(width, 4 * width, 3)]
    return Network(nn.Sequential(*body, nn.PixelShuffle(2), nn.Conv2d(width, 3, 9, padding=4)))


def segformer() -> Network:
    model = transformers.SegformerModel(transformers.SegformerConfig())
    return Network(model, lambda pixels: [model(pixels).last_hidden_state])


def lstm() -> Network:
    model = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    return Network(model, lambda features: [model(features)[0]])


def small_ops() -> Network:
    layers = nn.Sequential()
    for _ in range(200):
        # A small rotation keeps its input's signal, and does not amplify rounding errors.
        linear = nn.Linear(16, 16)
        nn.init.orthogonal_(linear.weight, gain=0.25)
        nn.init.zeros_(linear.bias)
        layers.extend([linear, nn.Tanh(), nn.LayerNorm(16)])
    return Network(layers)


def _bert(layers: int, width: int, heads: int, **settings: int) -> Any:
    config = transformers.BertConfig(
        num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width, num_attention_heads=heads, **settings
    )
    return transformers.BertModel(config)


def encoder(layers: int, width: int) -> Network:
    model = _bert(layers, width, heads=12)
    return Network(model, lambda tokens, mask: [model(tokens, mask).last_hidden_state])


def deberta() -> Network:
    config = transformers.DebertaV2Config(
        num_hidden_layers=3,
        hidden_size=384,
        intermediate_size=1536,
        num_attention_heads=6,
        vocab_size=VOCABULARY,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=256,
    )
    model = transformers.DebertaV2Model(config)
    return Network(model, lambda tokens, mask: [model(tokens, mask).last_hidden_state])


def tiny_encoder() -> Network:
    """Its input and output are small, so that thousands of them do not hide an engine's own memory."""
    model = _bert(layers=2, width=32, heads=2, vocab_size=VOCABULARY)
    return Network(model, lambda tokens: [model(tokens).pooler_output[:, :2]])


def _decoder(config: Any) -> Network:
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")

    def forward(tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]

    return Network(model, forward)


def distilgpt2() -> Network:
    return _decoder(transformers.GPT2Config(n_layer=GPT2_CACHE.layers, n_head=GPT2_CACHE.heads))


def llama() -> Network:
    """RMSNorm, rotary embeddings, grouped queries and a gated feed-forward layer."""
    heads = 4 * LLAMA_CACHE.heads
    config = transformers.LlamaConfig(
        num_hidden_layers=LLAMA_CACHE.layers,
        num_attention_heads=heads,
        num_key_value_heads=LLAMA_CACHE.heads,
        hidden_size=heads * LLAMA_CACHE.head_size,
        intermediate_size=1408,
        vocab_size=8000,
    )
    return _decoder(config)
