// Models on which symbolic and real inference must agree.
#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {

std::vector<AgreementRow> flow_rows() {
  return {
      {"s = SequenceConstruct(a, a) y = SequenceAt(s, at)", {"float[N, M]", "int64 {-2}"}},
      {"e = SequenceEmpty() s = SequenceInsert(e, a) t = SequenceInsert(s, a) y = ConcatFromSequence<axis = 1>(t)",
       {"float[N, M]"}},
      {"s = SplitToSequence(x) t = SequenceErase(s, at) n = SequenceLength(t)", {"float[N, M]", "int64 {2}"}},
      {"s = SplitToSequence<keepdims = 0>(x) y = ConcatFromSequence<axis = -1, new_axis = 1>(s)", {"float[N, M]"}},
      {"s = SplitToSequence<axis = 1>(x, split) n = SequenceLength(s)", {"float[N, M]", "int64 {3}"}, 0, 8, true},
      {"o = Optional(x) y = OptionalGetElement(o) has = OptionalHasElement(x)", {"float[N]"}},
      {"y = If(c) <then_branch = t() => (a) { a = Concat<axis = 0>(x, x) }, else_branch = e() => (b) { b = Tile(x, "
       "two) }>",
       {"bool", "float[N]", "int64[1] {2}"}},
      {"n = Size(x) last, all = Loop(n, , x) <body = b(i, c, v) => (c, w, w) { w = Neg(v) }>", {"float[N, M]"}},
      {"sum, all = Scan(start, x) <num_scan_inputs = 1, body = b(s, e) => (t, e) { t = Neg(s) }>",
       {"float[M]", "float[N, M]"}},
      {R"(sum, all = Scan("", start, x) <num_scan_inputs = 1, body = b(s, e) => (t, e) { t = Neg(s) }>)",
       {"float[B, 2]", "float[B, N, M]"},
       8},
      {"s = SplitToSequence(x) t = SequenceMap(s) <body = b(e) => (f) { f = Transpose(e) }>", {"float[N, M]"}},
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(x)", {"float[N, 2]"}},
      {"y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [1, 2]>(x)", {"map(int64, float)"}},
      {R"(y = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 3>(x))", {"map(int64, float)"}},
  };
}

}  // namespace tenon::testing
