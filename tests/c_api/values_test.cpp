// Values of every kind, into a model and out again.
#include <array>

#include "tests/c_api/owned.hpp"

namespace tenon::testing {
namespace {

std::string string_in(const tenon_app_value* tensor, std::size_t index) {
  std::size_t length = 0;
  const char* first = tenon_app_tensor_string(tensor, index, &length);
  return first != nullptr ? std::string(first, length) : "(none)";
}

TEST_CASE("a tensor is a copy or zeros, and its size is checked") {
  const std::array<std::int64_t, 2> shape{2, 3};
  OwnedValue zeros;
  REQUIRE_OK(tenon_app_tensor_new(TENON_APP_INT4, shape.data(), 2, nullptr, 0, zeros.slot()));
  CHECK(tenon_app_value_kind(zeros) == TENON_APP_TENSOR);
  CHECK(tenon_app_tensor_rank(zeros) == 2);
  CHECK(tenon_app_tensor_shape(zeros)[1] == 3);
  CHECK(tenon_app_value_count(zeros) == 6);
  CHECK(std::string(static_cast<char*>(tenon_app_tensor_data(zeros)), tenon_app_tensor_bytes(zeros)) ==
        std::string(3, '\0'));

  OwnedValue none;
  const auto make = [&](std::int32_t dtype, std::int64_t size, const void* data, std::size_t bytes) {
    return tenon_app_tensor_new(dtype, &size, 1, data, bytes, none.slot());
  };
  CHECK_REFUSED("float32[3] takes 12 bytes, got 8", make(TENON_APP_FLOAT32, 3, shape.data(), 8));
  CHECK_REFUSED("takes 1125899906842624 bytes, got 8", make(TENON_APP_UINT8, 1LL << 50, shape.data(), 8));
  CHECK_REFUSED("`data` must not be NULL", make(TENON_APP_FLOAT32, 2, nullptr, 8));
  CHECK_REFUSED("-1", make(TENON_APP_FLOAT32, -1, nullptr, 0));
  CHECK_REFUSED("no element type of number 99", make(99, 1, nullptr, 0));
  CHECK_REFUSED("tenon_app_strings_new", make(TENON_APP_STRING, 1, nullptr, 0));
  CHECK(tenon_app_value_kind(none) == TENON_APP_NOTHING);
}

TEST_CASE("borrowed memory is used in place, and released once by its last holder") {
  std::array<float, 2> memory{1, 2};
  const std::int64_t size = 2;
  int releases = 0;
  OwnedValue borrowed;
  const auto borrow = [&](void* data, std::size_t bytes) {
    return tenon_app_tensor_borrow(TENON_APP_FLOAT32, &size, 1, data, bytes, &releases, count_release, borrowed.slot());
  };
  CHECK_REFUSED("takes 8 bytes, got 4", borrow(memory.data(), 4));
  CHECK_REFUSED("aligned", borrow(reinterpret_cast<char*>(memory.data()) + 1, 8));
  REQUIRE_OK(borrow(memory.data(), 8));
  const OwnedProgram program = c_program("g (float[n] x) => (float[] y) { y = Neg(x) }");
  REQUIRE_OK(run_one(program, c_floats({3, 4}), borrowed));
  CHECK(memory == std::array<float, 2>{-3, -4});
  CHECK_REFUSED("shares memory", run_one(program, borrowed, borrowed));

  OwnedValue sequence;
  REQUIRE_OK(tenon_app_sequence_new(TENON_APP_SEQUENCE, borrowed.slot(), 1, sequence.slot()));
  CHECK_REFUSED("as a tensor or as NULL", run_one(program, borrowed, sequence));
  borrowed.reset();
  CHECK(releases == 0);
  sequence.reset();
  CHECK(releases == 1);
}

TEST_CASE("strings keep every byte") {
  const OwnedProgram program = c_program("g (string[n] x) => (string[] y) { y = StringConcat(x, x) }");
  const std::array<const char*, 2> texts{"a\0b", ""};
  const std::array<std::size_t, 2> lengths{3, 0};
  const std::int64_t size = 2;
  OwnedValue output;
  for (const std::size_t* given : {lengths.data(), static_cast<const std::size_t*>(nullptr)}) {
    OwnedValue input;
    REQUIRE_OK(tenon_app_strings_new(&size, 1, texts.data(), given, 2, input.slot()));
    REQUIRE_OK(run_one(program, input, output));
    CHECK(string_in(output, 0) == (given != nullptr ? std::string("a\0ba\0b", 6) : "aa"));
    CHECK(string_in(output, 1) == "");
  }
  CHECK(string_in(output, 2) == "(none)");
  CHECK(tenon_app_tensor_data(output) == nullptr);
  CHECK_REFUSED("needs 2 values, got 1", tenon_app_strings_new(&size, 1, texts.data(), nullptr, 1, output.slot()));
}

TEST_CASE("sequences go in and out, and NULL is an optional with no value") {
  const OwnedProgram repeat = c_program(R"(g (seq(float[]) s) => (seq(float[]) t) <int64 first = {0}> {
    x = SequenceAt(s, first) t = SequenceInsert(s, x) })");
  CHECK(tenon_app_info_kind(tenon_app_program_input(repeat, 0)) == TENON_APP_SEQUENCE);
  OwnedValue input;
  OwnedValue output;
  OwnedValue item;
  REQUIRE_OK(tenon_app_sequence_new(TENON_APP_SEQUENCE, c_floats({5, 6}).slot(), 1, input.slot()));
  REQUIRE_OK(run_one(repeat, input, output));
  CHECK(tenon_app_value_count(output) == 2);
  CHECK_REFUSED("index 2 is outside a sequence of 2", tenon_app_sequence_item(output, 2, item.slot()));
  REQUIRE_OK(tenon_app_sequence_item(output, 1, item.slot()));
  output.reset();
  CHECK(floats_in(item) == std::vector<float>{5, 6});

  const OwnedProgram pass = c_program("g (optional(float[]) x) => (optional(float[]) y) { y = Identity(x) }");
  CHECK(tenon_app_info_is_optional(tenon_app_program_output(pass, 0)) == 1);
  REQUIRE_OK(run_one(pass, nullptr, output));
  CHECK(tenon_app_value_kind(output) == TENON_APP_NOTHING);
  REQUIRE_OK(run_one(pass, item, output));
  CHECK(floats_in(output) == std::vector<float>{5, 6});
}

TEST_CASE("a map goes in, and a sequence of maps comes out") {
  const OwnedProgram program = c_program(R"(g (map(string, float) m) => (seq(map(string, float)) z) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
    z = ai.onnx.ml.ZipMap<classlabels_strings = ["left", "right"]>(row) })");
  CHECK(tenon_app_info_kind(tenon_app_program_input(program, 0)) == TENON_APP_MAP);
  CHECK(tenon_app_info_kind(tenon_app_program_output(program, 0)) == TENON_APP_MAP_SEQUENCE);
  CHECK(tenon_app_info_key_dtype(tenon_app_program_output(program, 0)) == TENON_APP_STRING);
  const char* const key = "b";
  const std::int64_t size = 1;
  OwnedValue keys;
  OwnedValue input;
  OwnedValue output;
  REQUIRE_OK(tenon_app_strings_new(&size, 1, &key, nullptr, 1, keys.slot()));
  CHECK_REFUSED("a value for each", tenon_app_map_new(keys, c_floats({7, 8}), input.slot()));
  REQUIRE_OK(tenon_app_map_new(keys, c_floats({7}), input.slot()));
  REQUIRE_OK(run_one(program, input, output));
  CHECK(tenon_app_value_kind(output) == TENON_APP_MAP_SEQUENCE);

  OwnedValue scores;
  OwnedValue labels;
  OwnedValue values;
  REQUIRE_OK(tenon_app_sequence_item(output, 0, scores.slot()));
  REQUIRE_OK(tenon_app_map_keys(scores, labels.slot()));
  REQUIRE_OK(tenon_app_map_values(scores, values.slot()));
  CHECK(tenon_app_value_count(scores) == 2);
  CHECK(string_in(labels, 1) == "right");
  CHECK(floats_in(values) == std::vector<float>{0, 7});

  OwnedValue maps;
  CHECK_REFUSED("not a tensor", tenon_app_sequence_new(TENON_APP_SEQUENCE, scores.slot(), 1, maps.slot()));
  REQUIRE_OK(tenon_app_sequence_new(TENON_APP_MAP_SEQUENCE, scores.slot(), 1, maps.slot()));
  CHECK(tenon_app_value_count(maps) == 1);
}

}  // namespace
}  // namespace tenon::testing
