"""samples/chat, on a model whose next token is the sum of all in its cache, and a tokenizer of digits."""

import io
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import onnx.parser
import pytest

import tenon

CHAT = Path(__file__).resolve().parents[2] / "samples/chat/chat.py"
# The queries are zeros, so attention gives the mean of the tokens up to each position.
MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (int64[1, s] input_ids, int64[1, t] attention_mask, int64[1, s] position_ids,
   float[1, 1, p, 1] "past_key_values.0.key", float[1, 1, p, 1] "past_key_values.0.value")
=> (float[] logits, float[] "present.0.key", float[] "present.0.value")
<int64[1] last_axis = {-1}, int64 one = {1}, int64 ten = {10}, float[2] flags = {0, 1}> {
  column = Unsqueeze(input_ids, last_axis)  x = Cast<to = 1>(column)  zeros = Sub(x, x)
  length = Shape<start = 1>(attention_mask)  total = Cast<to = 6>(length)
  before = Sub(length, one)  last = Cast<to = 6>(before)
  means, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
    zeros, x, x, "past_key_values.0.key", "past_key_values.0.value", last, total)
  mean = Squeeze(means, last_axis)  counts = Add(position_ids, one)  count = Cast<to = 1>(counts)
  product = Mul(mean, count)  rounded = Round(product)  sum = Cast<to = 7>(rounded)  digit = Mod(sum, ten)
  logits = OneHot(digit, ten, flags)
}
"""


class Digits:
    """Each message ends with 0, the stop token."""

    eos_token_id = 0

    def __init__(self, forgets_answers):
        self.forgets_answers = forgets_answers

    def apply_chat_template(self, messages, **_):
        kept = [message for message in messages if message["role"] == "user" or not self.forgets_answers]
        return [int(digit) for message in kept for digit in message["content"] + "0"]

    def decode(self, tokens):
        return "".join(map(str, tokens))


@pytest.mark.parametrize(
    ("forgets_answers", "transcript", "tokens_read"),
    [
        (False, "> 362\n> 5\n> ", [3, 1, 1, 4, 1]),
        # The conversation then no longer starts with what the cache holds, and is read again.
        (True, "> 362\n> 486\n> ", [3, 1, 1, 5, 1, 1]),
    ],
)
def test_a_conversation_streams_and_reads_only_what_the_cache_lacks(
    forgets_answers, transcript, tokens_read, tmp_path, monkeypatch, capsys
):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    streamer = SimpleNamespace(put=lambda tokens: print(tokens[0], end=""), end=print)
    transformers = SimpleNamespace(
        AutoTokenizer=SimpleNamespace(from_pretrained=lambda _: Digits(forgets_answers)),
        TextStreamer=lambda _: streamer,
    )
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=lambda *_, **__: tmp_path))
    monkeypatch.setattr(sys, "argv", ["chat.py", "--file", "model.onnx", "--tokens", "3"])
    monkeypatch.setattr(sys, "stdin", io.StringIO("12\n1\n"))
    lengths, run = [], tenon.Context.run

    def counting_run(context, feeds):
        lengths.append(feeds["input_ids"].shape[1])
        return run(context, feeds)

    monkeypatch.setattr(tenon.Context, "run", counting_run)
    runpy.run_path(str(CHAT), run_name="__main__")
    assert capsys.readouterr().out == transcript
    assert lengths == tokens_read
