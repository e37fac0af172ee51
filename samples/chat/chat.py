"""Chats with a language model, whose KV cache stays in a Context. It needs `transformers` and `jinja2`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, TextStreamer

import tenon


class Decoder:
    def __init__(self, model: Path) -> None:
        program = tenon.load(model)
        self.names = {value.name for value in program.inputs}
        pasts = [(past.name, past.shape, past.dtype) for past in program.inputs if past.shape and "past" in past.name]
        self.empty = {name: np.zeros((1, int(s[1] or 0), 0, int(s[3] or 0)), dtype) for name, s, dtype in pasts}
        self.context = program.context(carry={name.replace("past_key_values", "present"): name for name in self.empty})
        self.cached: list[int] = []

    def generate(self, tokens: list[int], limit: int, stop: int) -> Iterator[int]:
        """Continues the tokens greedily. Only those that the cache lacks are read."""
        for _ in range(limit):
            start = len(self.cached) if tokens[:-1][: len(self.cached)] == self.cached else 0
            steps = np.arange(len(tokens))[None]
            feeds = {"input_ids": np.array([tokens[start:]]), "attention_mask": np.ones_like(steps)}
            feeds |= {"position_ids": steps[:, start:]} if "position_ids" in self.names else {}
            token = int(np.asarray(self.context.run(feeds if start else feeds | self.empty)["logits"])[0, -1].argmax())
            self.cached, tokens = tokens, [*tokens, token]
            if token == stop:
                return
            yield token


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or folder")
    parser.add_argument("--file", default="onnx/model_q4.onnx", help="the ONNX file in it")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    args = parser.parse_args()
    wanted = ["*.json", "*.jinja", args.file + "*"]
    folder = args.model if Path(args.model).is_dir() else snapshot_download(args.model, allow_patterns=wanted)
    tokenizer, decoder, messages = AutoTokenizer.from_pretrained(folder), Decoder(Path(folder, args.file)), []
    print("> ", end="", flush=True)
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        streamer, answer = TextStreamer(tokenizer), []
        for token in decoder.generate(prompt, args.tokens, tokenizer.eos_token_id):
            streamer.put(np.array([token]))
            answer.append(token)
        streamer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})
        print("> ", end="", flush=True)
