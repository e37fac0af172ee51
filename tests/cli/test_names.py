"""Names from a model stay text in what `tenon bench` prints and in the trace that it writes."""

import json

NAME = '"}], "evil": [{"\\\n\x1b[31m\u202e</script>'


def test_a_trace_and_its_table_hold_names_as_text(tenon):
    tenon.model("(float[2] x) => (float[2] y) { [flip] y = Neg(x) }", {"flip": NAME, "x": NAME + "x", "y": NAME + "y"})
    done = tenon("bench", "m.onnx", "--runs", 1, "--profile", "t.json")
    assert not {"\x1b", "\u202e"} & set(done.stdout + done.stderr)
    trace = json.loads((tenon.folder / "t.json").read_text())
    assert "evil" not in trace
    assert [event["args"]["nodes"] for event in trace["traceEvents"] if event["name"] == "Neg"] == [[NAME]]
