// Models on which symbolic and real inference must agree.
#include "tests/shape_inference/agreement.hpp"

namespace tenon::testing {
namespace {

constexpr const char* zero = "int64[1] {0}";
constexpr const char* one = "int64[1] {1}";
constexpr const char* minus_one = "int64[1] {-1}";

/// Slices x from start to end, after `preamble` has made one or both of them from the shapes of other inputs.
AgreementRow computed_slice(const std::string& preamble, std::vector<const char*> inputs) {
  return {preamble + " y = Slice(x, start, end, axes, steps)", std::move(inputs)};
}

void add_constant_slices(std::vector<AgreementRow>& rows) {
  const std::vector<const char*> indices{zero,
                                         "int64[1] {3}",
                                         minus_one,
                                         "int64[1] {-4}",
                                         "int64[1] {2147483647}",
                                         "int64[1] {9223372036854775807}",
                                         "int64[1] {-9223372036854775808}"};
  for (const char* start : indices) {
    for (const char* end : indices) {
      rows.push_back({"forward = Slice(x, start, end, axes, ahead) backward = Slice(x, start, end, axes, back)",
                      {"float[N]", start, end, zero, "int64[1] {2}", minus_one}});
    }
  }
}

}  // namespace

std::vector<AgreementRow> tensor_rows() {
  std::vector<AgreementRow> rows{
      {"s = Shape <start = -2> (x) n = Size(x) y = Identity(s)", {"float[A, 2, B]"}},
      {"y = Flatten <axis = -1> (x) z = Flatten <axis = 0> (x)", {"float[A, B, C]"}},
      {"y = Squeeze(x, axes)", {"float[A, B]", minus_one}},
      {.model = "y = Squeeze(x)", .inputs = {"float[A, 1, 3]"}, .may_be_open = true},
      {"y = Unsqueeze(x, axes)", {"float[A, B]", "int64[2] {-1, 1}"}},
      {"y = BitCast <to = 6> (x)", {"float[A, B]"}},

      {"y = Reshape(x, s)", {"float[A, B, 6]", "int64[3] {0, -1, 4}"}},
      {"y = Reshape(x, s)", {"float[A, B]", "int64[2] {2, 3}"}},
      {"y = Reshape(x, s)", {"float[A, B]", "int64[2] {2, -1}"}},
      {"y = Reshape <allowzero = 1> (x, s)", {"float[A, B]", "int64[2] {0, 3}"}},
      {"s = Shape(like) y = Reshape(x, s)", {"float[C, D]", "float[A, B]"}},
      {"s = Shape(like) y = Reshape <allowzero = 1> (x, s)", {"float[C, D]", "float[A, B]"}},
      {"s = Shape(x) p = Gather(s, swap) y = Reshape(x, p)", {"float[A, B]", "int64[2] {1, 0}"}},
      {"s = Shape(like) t = Concat <axis = 0> (s, rest) y = Reshape(x, t)", {"float[C]", minus_one, "float[A, B]"}},
      {"s = Shape <end = 1> (x) t = Concat <axis = 0> (s, rest) y = Reshape(x, t)", {"float[A, B, 2]", minus_one}},
      {"s = Shape <end = 1> (x) t = Concat <axis = 0> (s, rest) y = Reshape <allowzero = 1> (x, t)",
       {"float[A, B, 2]", minus_one}},

      {"y = Concat <axis = -1> (a, b, a)", {"float[A, B]", "float[C, D]"}},
      {"a, b, c = Split(x)", {"float[A, B]"}, 13},
      {"a, b, c, d = Split <num_outputs = 4, axis = -1> (x)", {"float[A, B]"}},
      {"s = Shape(like) a, b = Split(x, s)", {"float[B, C]", "float[A]"}},
      {"s = Shape(x) a, b = Split <num_outputs = 2> (s)", {"float[A, B, C]"}},

      computed_slice("end = Shape(like)", {"float[B]", "float[A]", one, zero, one}),
      computed_slice("start = Shape(a) end = Shape(b)", {"float[A]", "float[B]", "float[C]", zero, "int64[1] {3}"}),
      computed_slice("start = Shape(a) end = Shape(b)", {"float[A]", "float[B]", "float[C]", zero, "int64[1] {-2}"}),
      computed_slice("s = Shape(a) start = Neg(s)", {"float[A]", "float[B]", "int64[1] {99}", zero, one}),
      computed_slice("s = Shape(a) end = Sub(s, three)", {"float[A]", "int64[1] {3}", "float[B]", zero, zero, one}),
      computed_slice("", {"float[A]", minus_one, zero, zero, "int64[1] {-9223372036854775808}"}),
      computed_slice("x = Shape(a)", {"float[A, B, C]", minus_one, zero, zero, minus_one}),

      {"y = Pad(x, pads)", {"float[A, B]", "int64[4] {1, -2, 2, -1}"}},
      {"y = Pad <mode = \"reflect\"> (x, pads, \"\", axes)", {"float[A, B]", "int64[2] {2, -1}", minus_one}},
      {"pads = Shape(like) y = Pad <mode = \"edge\"> (x, pads)", {"float[B, C]", "float[A]"}},
      {"s = Shape(like) y = CenterCropPad <axes = [-1]> (x, s)", {"float[C]", "float[A, B]"}},

      {"y = Transpose(x) z = Transpose <perm = [1, 2, 0]> (x)", {"float[A, B, C]"}},
      {"s = Shape(like) y = Expand(x, s)", {"float[C, 1, D]", "float[A, B]"}},
      {"s = Shape(x) t = Expand(s, to) u = Transpose(t) y = Tile(u, to)", {"float[A, B]", "int64[2] {3, 2}"}},
      {"s = Shape(like) y = Tile(x, s)", {"float[C, 2]", "float[A, B]"}},
      {"y = DepthToSpace <blocksize = 2> (x)", {"float[N, C, H, W]"}},
      {"y = SpaceToDepth <blocksize = 2> (x)", {"float[N, C, H, W]"}},
      {"y = ReverseSequence(x, lengths)", {"float[T, B, 2]", "int64[C]"}},
      {"y = Trilu(x, k)", {"float[A, B, C]", "int64"}},

      {"y = Gather <axis = -1> (x, i)", {"float[A, B]", "int64[C, D]"}},
      {"y = Gather(x, i)", {"float[A, B]", "int64[2] {2, -4}"}},
      {"i = Shape(like) y = Gather(x, i)", {"float[B, C]", "float[A]"}},
      {"y = GatherElements <axis = -1> (x, i)", {"float[A, B]", "int64[C, D]"}},
      {"s = Shape(x) y = GatherElements(s, i)", {"float[A, B]", "int64[3] {-1, 0, 1}"}},
      {"y = GatherND <batch_dims = 1> (x, i)", {"float[A, B, C]", "int64[D, E, 1]"}},
      {"y = ScatterElements(x, i, u)", {"float[A, B]", "int64[C, D]", "float[C, E]"}},
      {"y = ScatterND(x, i, u)", {"float[A, B]", "int64[C, 1]", "float[D, E]"}},
      {"y = TensorScatter(cache, update, at)", {"float[B, T, 2]", "float[B, S, 2]", "int64[C]"}},

      {"s = Shape(x) y = ConstantOfShape(s) n = Shape(s) z = ConstantOfShape <value = int64[1] {1}> (n)",
       {"float[A, B]"}},
      {"from = Size(a) to = Size(b) y = Range(from, to, up) z = Range(from, to, down)",
       {"float[A]", "float[B]", "int64 {3}", "int64 {-2}"}},
      {"to = Size(a) by = Size(b) y = Range(from, to, by)", {"float[A]", "float[B]", "int64 {1}"}},
      {"depth = Size(like) y = OneHot <axis = -2> (i, depth, values)", {"float[C]", "int64[A, B]", "float[D]"}},
      {"y = EyeLike <dtype = 7> (x)", {"float[A, B]"}},

      {"y = Compress <axis = -1> (x, keep) z = Compress(x, keep)", {"float[A, B]", "bool[C]"}},
      {"y = NonZero(x)", {"float[A, B]"}},
      {"y, first, inverse, counts = Unique <axis = -1> (x) z, f, i = Unique(x)", {"float[A, B]"}},
      {"k = Shape(like) values, indices = TopK(x, k)", {"float[C]", "float[A, B]"}},
  };
  add_constant_slices(rows);
  return rows;
}

}  // namespace tenon::testing
