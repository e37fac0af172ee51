// The operators on sequences and optionals.
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

constexpr const char* pair = "seq(float[1] {1}, float[2] {2, 3})";
constexpr const char* matrix = "float[2, 3] {1, 2, 3, 4, 5, 6}";

}  // namespace

TEST_CASE("sequences are built, read and edited at any position") {
  check_runs({
      {"s = SequenceEmpty() n = SequenceLength(s)", {}, {"int64 {0}"}},
      {"s = SequenceConstruct(a, b)", {"float[1] {1}", "float[2] {2, 3}"}, {pair}},
      {"y = SequenceAt(s, at)", {pair, "int32 {-1}"}, {"float[2] {2, 3}"}},
      {"t = SequenceInsert(s, x)", {"seq()", "float {9}"}, {"seq(float {9})"}},
      {"t = SequenceInsert(s, x, at)",
       {pair, "float {9}", "int64 {-1}"},
       {"seq(float[1] {1}, float {9}, float[2] {2, 3})"}},
      {"t = SequenceInsert(s, x, at)",
       {pair, "float {9}", "int64 {2}"},
       {"seq(float[1] {1}, float[2] {2, 3}, float {9})"}},
      {"t = SequenceErase(s)", {pair}, {"seq(float[1] {1})"}},
      {"t = SequenceErase(s, at) n = SequenceLength(s)", {pair, "int64 {0}"}, {"seq(float[2] {2, 3})", "int64 {2}"}},
  });
}

TEST_CASE("tensors split into sequences and join again") {
  check_runs({
      {"s = SplitToSequence(x)", {matrix}, {"seq(float[1, 3] {1, 2, 3}, float[1, 3] {4, 5, 6})"}},
      {"s = SplitToSequence<axis = -1, keepdims = 0>(x)",
       {matrix},
       {"seq(float[2] {1, 4}, float[2] {2, 5}, float[2] {3, 6})"}},
      {"s = SplitToSequence<axis = 1>(x, split)",
       {matrix, "int64 {2}"},
       {"seq(float[2, 2] {1, 2, 4, 5}, float[2, 1] {3, 6})"}},
      {"s = SplitToSequence(x, split)", {"int8[2] {1, 2}", "int32[2] {0, 2}"}, {"seq(int8[0] {}, int8[2] {1, 2})"}},
      {"s = SplitToSequence<keepdims = 0>(x, split) y = SequenceAt(s, split)",
       {matrix, "int64 {1}"},
       {"float[3] {4, 5, 6}"}},
      {"s = SplitToSequence<keepdims = 0>(x, split)",
       {"float[3] {1}", "int64 {2}"},
       {"seq(float[2] {1}, float[1] {1})"}},
      {"s = SplitToSequence<keepdims = 0>(x, split)", {"float[1] {1}", "int64[1] {1}"}, {"seq(float[1] {1})"}},
      {"s = SplitToSequence(x)", {"float[0, 2] {}"}, {"seq()"}},
      {"y = ConcatFromSequence<axis = 0>(s)", {pair}, {"float[3] {1, 2, 3}"}},
      {"y = ConcatFromSequence<axis = -1, new_axis = 1>(s)",
       {R"(seq(string[2] {"a", "b"}, string[2] {"c", "d"}))"},
       {R"(string[2, 2] {"a", "c", "b", "d"})"}},
      {"s = SplitToSequence<keepdims = 0>(x) y = ConcatFromSequence<axis = 1, new_axis = 1>(s)",
       {"int4[2, 3] {1, 2, 3, -4, -5, -6}"},
       {"int4[3, 2] {1, -4, 2, -5, 3, -6}"}},
  });
}

TEST_CASE("positions and sizes that do not fit are refused") {
  check_refusals({
      {"y = SequenceAt(s, at)", {pair, "int64 {2}"}, "position 2 is out of range for a sequence of 2 tensors"},
      {"s = SequenceConstruct(x) y = SequenceAt(s, at)", {"float {1}", "int64 {-2}"}, "position -2 is out of range"},
      {"y = SequenceAt(s, at)", {pair, "int64 {-9223372036854775808}"}, "is out of range"},
      {"y = SequenceAt(s, at)", {pair, "int64[2] {0}"}, "position must have one element, got 2"},
      {"t = SequenceInsert(s, x, at)", {pair, "float {9}", "int64 {3}"}, "position 3 is out of range"},
      {"t = SequenceInsert(s, x)", {pair, "int32 {9}"}, "got float32 and int32"},
      {"t = SequenceErase(s)", {"seq()"}, "the length of the sequence must be at least 1, got 0"},
      {"s = SplitToSequence(x, split)", {matrix, "int64 {0}"}, "split must be at least 1, got 0"},
      {"s = SplitToSequence(x, split)", {matrix, "int64[2] {3, -1}"}, "must be at least 0, got -1"},
      {"s = SplitToSequence(x, split)", {matrix, "int64[2] {1, 2}"}, "must match, got 3 and 2"},
      {"y = ConcatFromSequence<axis = 0>(s)", {"seq()"}, "the length of the sequence must be at least 1"},
      {"y = ConcatFromSequence<axis = 1>(s)", {pair}, "axis 1 is out of range for rank 1"},
      {"y = ConcatFromSequence<axis = 0, new_axis = 1>(s)", {pair}, "must have one shape, got [1] and [2]"},
      {"y = ConcatFromSequence<axis = 0>(s)", {"seq(float[1] {1}, float {2})"}, "may differ only on axis 0"},
  });
}

TEST_CASE("inference follows the length of a sequence and the sizes that its tensors share") {
  check_types({
      {"s = SequenceConstruct(a, b)", {"float[N, 3]", "float[M, 3]"}, {"sequence<float32[?, 3]>"}},
      {"s = SequenceConstruct(a, b)", {"float[N, 3]", "float[N]"}, {"sequence<float32[...]>"}},
      {"e = SequenceEmpty<dtype = 7>() s = SequenceInsert(e, a)", {"int64[N]"}, {"sequence<int64[N]>"}},
      {"s = SequenceConstruct(a, a, a) y = ConcatFromSequence<axis = 0>(s)", {"float[N, 2]"}, {"float32[3*N, 2]"}},
      {"s = SplitToSequence<keepdims = 0>(x) n = SequenceLength(s) y = SequenceAt(s, at)",
       {"float[N, M]", "int64"},
       {"int64[] {N}", "float32[M]"}},
      {"s = SplitToSequence(x, split) y = SequenceAt(s, at)", {"float[5, M]", "int64 {2}", "int64"}, {"float32[?, M]"}},
  });
}

TEST_CASE("an optional holds a tensor, a sequence or nothing") {
  check_runs({
      {"o = Optional(x) has = OptionalHasElement(o) y = OptionalGetElement(o)", {matrix}, {"bool {1}", matrix}},
      {"o = Optional(s) t = OptionalGetElement(o)", {pair}, {pair}},
      {"has = OptionalHasElement(o)", {"nothing"}, {"bool {0}"}},
      {"has = OptionalHasElement()", {}, {"bool {0}"}},
      {"o = Optional<type: type_proto = seq(int32[2])>()", {}, {"nothing"}},
  });
  check_refusals({
      {"y = OptionalGetElement(o)", {"nothing"}, "the optional input has no value"},
      {"o = Optional()", {}, "needs an input or the attribute type"},
  });
  check_types({
      {"o = Optional<type: type_proto = seq(int32[2])>()", {}, {"optional<sequence<int32[...]>>"}},
      {"o = Optional<type: type_proto = double[N]>()", {}, {"optional<float64[...]>"}},
  });
}

}  // namespace tenon::testing
