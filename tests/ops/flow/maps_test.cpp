// Maps as values, and the operators that take or give them. The expected results are ONNX Runtime's.
#include "tenon/map.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("ZipMap gives a map for each row, sorted by label") {
  check_runs({
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)",
       {"float[2, 2] {1, 2, 3, 4}"},
       {"maps(int64[2] {3, 7}, float[2, 2] {1, 2, 3, 4})"}},
      {R"(z = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "c", "a"]>(x))",
       {"float[3] {1, 2, 3}"},
       {R"(maps(string[3] {"a", "b", "c"}, float[1, 3] {3, 1, 2}))"}},
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 5, 1]>(x)",
       {"float[1, 3] {1, 2, 3}"},
       {"maps(int64[2] {1, 5}, float[1, 2] {3, 2})"}},
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)",
       {"float[0, 2] {}"},
       {"maps(int64[2] {3, 7}, float[0, 2] {})"}},
  });
  check_refusals({
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)", {"float[1, 3] {0}"}, "scores and of labels must match"},
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [3]>(x)", {"float[1, 1, 1] {0}"}, "X must have rank 2"},
      {"z = ai.onnx.ml.ZipMap(x)", {"float[1, 1] {0}"}, "exactly one of"},
      {"z = ai.onnx.ml.ZipMap<classlabels_int64s = [3]>(x)\n n = SequenceLength(z)",
       {"float[1, 1] {0}"},
       "must be a sequence of tensors, got sequence<map<int64, float32>>"},
  });
}

TEST_CASE("DictVectorizer puts each known key's value in its columns") {
  check_runs({
      {R"(y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["c", "a", "b", "a"]>(x))",
       {R"(map(string[3] {"a", "z", "c"}, float[3] {1, 2, 3}))"},
       {"float[1, 4] {3, 1, 0, 1}"}},
      {"y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [9, -4]>(x)",
       {R"(map(int64[1] {-4}, string[1] {"v"}))"},
       {R"(string[1, 2] {"", "v"})"}},
      {"y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [9]>(x)",
       {"map(int64[0] {}, double[0] {})"},
       {"double[1, 1] {0}"}},
  });
  check_refusals({
      {"y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [9]>(x)",
       {R"(map(string[1] {"a"}, float[1] {1}))"},
       "the keys of X must be int64, got string"},
      {"y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [9]>(x)", {"float[1] {1}"}, "must be a map"},
      {"y = Relu(x)", {"map(int64[1] {1}, float[1] {1})"}, "must be a tensor, got map<int64, float32>"},
  });
}

TEST_CASE("CastMap converts the values, packed or at their keys") {
  const char* numbers = "map(int64[3] {4, 0, 2}, float[3] {-1.5, 2.25, 3})";
  const char* texts = R"(map(int64[2] {1, 0}, string[2] {"-12", "2.5"}))";
  check_runs({
      {"y = ai.onnx.ml.CastMap(x)", {numbers}, {"float[1, 3] {2.25, 3, -1.5}"}},
      {R"(y = ai.onnx.ml.CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 5>(x))",
       {numbers},
       {"int64[1, 5] {2, 0, 3, 0, -1}"}},
      {R"(y = ai.onnx.ml.CastMap<cast_to = "TO_STRING", map_form = "SPARSE", max_map = 3>(x))",
       {numbers},
       {R"(string[1, 3] {"2.250000", "0.f", "3.000000"})"}},
      {"y = ai.onnx.ml.CastMap(x)", {texts}, {"float[1, 2] {2.5, -12}"}},
      {R"(y = ai.onnx.ml.CastMap<cast_to = "TO_INT64">(x))", {texts}, {"int64[1, 2] {2, -12}"}},
      {"y = ai.onnx.ml.CastMap(x)\n s = Shape(y)", {numbers}, {"int64[2] {1, 3}"}},
  });
  check_refusals({
      {"y = ai.onnx.ml.CastMap(x)", {R"(map(int64[1] {0}, string[1] {"two"}))"}, R"("two" is not a number)"},
      {R"(y = ai.onnx.ml.CastMap<cast_to = "TO_INT64">(x))", {"map(int64[1] {0}, float[1] {nan})"}, "cannot hold"},
      {R"(y = ai.onnx.ml.CastMap<map_form = "SPARSE">(x))", {"map(int64[1] {-1}, float[1] {1})"}, "not be negative"},
  });
}

TEST_CASE("maps pass through control flow and optionals") {
  const char* entries = R"(map(string[2] {"b", "a"}, int64[2] {1, 2}))";
  check_runs({
      {"y = Identity(x)", {entries}, {entries}},
      {"o = Optional(x)\n y = OptionalGetElement(o)", {entries}, {entries}},
      {"o = Optional<type = map(string, float)>()\n y = OptionalHasElement(o)", {}, {"bool {false}"}},
      {"y = Loop<body = g (i, c, m) => (c, n) { n = Identity(m) }>(count, , x)", {"int64 {3}", entries}, {entries}},
      {R"(z = If<then_branch = t () => (a) { a = ai.onnx.ml.ZipMap<classlabels_int64s = [1]>(x) },
                 else_branch = e () => (b) { b = ai.onnx.ml.ZipMap<classlabels_int64s = [2]>(x) }>(c)
          u = ai.onnx.ml.Scaler(x))",
       {"bool {false}", "float[1, 1] {5}"},
       {"maps(int64[1] {2}, float[1, 1] {5})", "float[1, 1] {5}"}},
  });
}

TEST_CASE("a sequence of maps is rows under shared keys, or maps with their own") {
  const MapSequence rows =
      MapSequence::from_rows(tensor(R"(string[2] {"a", "b"})"), tensor("float[2, 2] {1, 2, 3, 4}"));
  CHECK((rows.has_rows() && rows.size() == 2));
  CHECK(difference(rows.at(1), value(R"(map(string[2] {"a", "b"}, float[2] {3, 4}))")) == "");
  CHECK(rows.at(0).values().data() == rows.rows().data());
  CHECK_THROWS_WITH(rows.at(2), "index 2 is outside a sequence of 2 maps");

  const Map other = Map::from(tensor(R"(string[1] {"c"})"), tensor("float[1] {5}"));
  const Value mixed = MapSequence::from({rows.at(0), other});
  CHECK((mixed.is_map_sequence() && !mixed.is_sequence() && !mixed.is_nothing() && !mixed.map_sequence().has_rows()));
  CHECK(difference(mixed.map_sequence().at(1), other) == "");
  CHECK_THROWS_WITH(mixed.tensor(), "the value is a sequence of maps, not a tensor");
  CHECK_THROWS_AS(mixed.map_sequence().rows(), Error);

  CHECK_THROWS_WITH(Map::from(tensor("int64[2] {4, 4}"), tensor("float[2] {0}")),
                    "the keys of a map must differ, and 4 is there twice");
  CHECK_THROWS_AS(Map::from(tensor("int64[2] {1, 2}"), tensor("float[3] {0}")), Error);
  CHECK_THROWS_AS(Map::from(tensor("float[1] {1}"), tensor("float[1] {0}")), Error);
  CHECK_THROWS_AS(MapSequence::from({other, Map::from(tensor("int64[1] {1}"), tensor("float[1] {0}"))}), Error);
}

}  // namespace
}  // namespace tenon::testing
