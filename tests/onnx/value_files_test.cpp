// Values in .pb files.
#include "core/onnx/value_files.hpp"

#include <string>
#include <utility>
#include <vector>

#include "tests/onnx/wire.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("a tensor is written as the specification lays it out") {
  const std::string expected = wire::tensor(DType::int8, {2, 1}, wire::nested(wire::raw_data, "\x01\xff"));
  CHECK(encode_pb("w", value("int8[2, 1] {1, -1}"), ValueMessage::tensor) == expected);
}

TEST_CASE("values come back as they were written") {
  const std::vector<std::pair<std::string, ValueMessage>> cases{
      {"float {1.5}", ValueMessage::tensor},
      {"float[0, 3] {}", ValueMessage::tensor},
      {"int4[3] {-8, 7, 1}", ValueMessage::tensor},
      {R"(string[2] {"", "a b"})", ValueMessage::tensor},
      {"seq(float[1] {1}, float[2] {2, 3})", ValueMessage::sequence},
      {"seq()", ValueMessage::sequence},
      {"bool[1] {1}", ValueMessage::optional},
      {"seq(int64 {4})", ValueMessage::optional},
      {"nothing", ValueMessage::optional},
  };
  const ScratchFolder folder;
  for (const auto& [text, message] : cases) {
    const NamedValue read = read_pb(folder.write("v.pb", encode_pb("v", value(text), message)), message);
    CHECK(read.name == "v");
    CHECK(difference(read.value, value(text)) == "");
  }
}

TEST_CASE("one kind of message is not mistaken for another") {
  const ScratchFolder folder;
  const auto tensor_file = folder.write("t.pb", encode_pb("t", value("float {1}"), ValueMessage::tensor));
  const auto sequence_file = folder.write("s.pb", encode_pb("s", value("seq(float {1})"), ValueMessage::sequence));
  CHECK_ERROR("t.pb: the file is not an ONNX SequenceProto", read_pb(tensor_file, ValueMessage::sequence));
  CHECK_ERROR("not an ONNX OptionalProto", read_pb(tensor_file, ValueMessage::optional));
  CHECK_ERROR("not an ONNX TensorProto", read_pb(sequence_file, ValueMessage::tensor));
  CHECK_ERROR("nested sequences", read_pb(folder.write("n.pb", wire::number(2, 3)), ValueMessage::sequence));
}

}  // namespace
}  // namespace tenon::testing
