// Importing the nodes, constants and declared types of a main graph.
#include <string>
#include <utility>
#include <vector>

#include "tests/onnx/imported.hpp"
#include "tests/onnx/wire.hpp"

namespace tenon::testing {
namespace {

std::string import_fault(const std::string& bytes) {
  return error_of([&] { import_onnx_bytes(bytes, built_in_operators()); });
}

TEST_CASE("nodes are sorted, and keep their names, opset and omitted operands") {
  const Graph graph = imported(R"(g (float[2] x, float top) => (float[2] y) {
    [last] y = Clip(t, "", top)
    t, "" = Dropout(x)
  })",
                               13);
  CHECK(listing(graph) == "t, - = Dropout(x); y = Clip(t, -, top)");
  CHECK(graph.nodes[1].name == "last");
  CHECK(graph.nodes[1].opset == 13);
}

TEST_CASE("ai.onnx is the standard domain, and unused domains do no harm") {
  const Graph graph = imported(R"(<ir_version: 3, opset_import: ["com.unused": 99, "ai.onnx": 14]>
    g (float[2] x) => (float[2] y) { t = ai.onnx.Relu(x) y = Neg(t) })");
  CHECK(graph.nodes[0].is("Relu"));
  CHECK(graph.nodes[1].opset == 14);
}

TEST_CASE("each form of Constant becomes a value with no node") {
  const Graph graph = imported(R"(g () => (a, b, c, d, e, f, h) {
    a = Constant <value = int32[2, 1] {1, 2}> ()
    b = Constant <value_int = 7> ()
    c = Constant <value_ints = [4, 5, 6]> ()
    d = Constant <value_float = 0.5> ()
    e = Constant <value_floats = [1.5, 2.5]> ()
    f = Constant <value_string = "one"> ()
    h = Constant <value_strings = ["a", "b"]> ()
  })");
  CHECK(graph.nodes.empty());
  std::string types;
  for (const ValueId output : graph.outputs) {
    types += graph.type(output).to_string() + " ";
  }
  CHECK(types == "int32[2, 1] int64[] int64[3] float32[] float32[2] string[] string[2] ");
  CHECK(graph.type(graph.outputs[2]).constant->integers() == Integers{4, 5, 6});
  CHECK(graph.type(graph.outputs[4]).constant->doubles() == std::vector{1.5, 2.5});
}

TEST_CASE("an input with an initializer is a constant that stays an input") {
  const Graph graph = imported("g (float[2] w = {1, 2}, float[2] x) => (float[2] y) { y = Add(x, w) }");
  CHECK(names(graph, graph.inputs) == "w, x");
  CHECK(graph.type(graph.inputs[0]).constant->doubles() == std::vector{1.0, 2.0});
  CHECK(graph.type(graph.inputs[1]).constant == nullptr);
}

TEST_CASE("declared types keep numbers and labels, and drop what only means unknown") {
  const Graph graph = imported(R"(g (float[3, N, -1, ?] x, optional(seq(int64[])) s) => (float[1] y) <double[M] t> {
    t = Relu(x)
    y = Neg(t)
  })");
  const std::vector<DeclaredSize>& sizes = *graph.values[graph.inputs[0]].declared->shape;
  REQUIRE(sizes.size() == 4);
  CHECK(sizes[0].number == 3);
  CHECK(sizes[1].label == "N");
  CHECK_FALSE(sizes[2].number.has_value());
  CHECK(sizes[3].label.empty());

  const DeclaredType& sequence = *graph.values[graph.inputs[1]].declared;
  CHECK((sequence.is_optional && sequence.is_sequence && sequence.dtype == DType::int64 && !sequence.shape));
  CHECK(graph.values[graph.nodes[0].output()].declared->dtype == DType::float64);
  CHECK(graph.values[graph.outputs[0]].declared->shape->front().number == 1);
}

TEST_CASE("faulty graphs are refused with the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"g (float[1] x) => (y) { [n] y = Add(x, ghost) }", R"(node "n" (Add): input "ghost" is not made)"},
      {"g (float[1] x) => (y) { t = Relu(x) }", R"(output "y" is not made)"},
      {"g (float[1] x) => (y) { y = Relu(x) y = Neg(x) }", R"("y" is made twice)"},
      {"g (float[1] x) => (x) { x = Relu(x) }", R"("x" is made twice)"},
      {"g (float[1] x, float[1] x) => (x) {}", R"("x" is made twice)"},
      {"g (float[1] x) => (b) { a = Add(x, b) b = Relu(a) }", "cycle"},
      {"g (x) => (x) {}", R"(input "x": it has no element type)"},
      {"g (map(int32, float[1]) x) => (x) {}", R"(input "x": the keys of a map must be int64 or string, got int32)"},
      {"g (map(int64, seq(float)) x) => (x) {}", "the values of a map must be numbers or strings"},
      {"g (seq(seq(float[1])) x) => (x) {}", "sequences of sequences are not supported"},
      {"g (sparse_tensor(float[1]) x) => (x) {}", "sparse tensors are not supported"},
      {"g () => (y) { y = Constant() }", "exactly one attribute"},
      {"g () => (y) { y = Constant <value_int = 1.5> () }", "\"value_int\" must be"},
      {"g (float[1] x) => (y) { y = Elu <alpha = 1.0, alpha = 2.0> (x) }", "\"alpha\" is given twice"},
      {"g (float[1] x) => (y) { y = Elu <alpha: float = @a> (x) }", "outside any function"},
      {R"(<ir_version: 9, opset_import: ["": 99]> g (float[1] x) => (y) { y = Relu(x) })", "needs ONNX opset 99"},
      {R"(<ir_version: 9, opset_import: ["a": 1]> g (float[1] x) => (y) { y = Relu(x) })", "imports no ONNX opset"},
  };
  for (const auto& row : cases) {
    CAPTURE(row.first);
    CHECK_ERROR(row.second, imported(row.first));
  }
}

TEST_CASE("unknown operators are listed together, each with its domain and a hint") {
  const std::string message = import_fault(model_bytes(R"(g (float[1] x) => (y) {
    [first] a = Rleu(x)
    b = Rleu(a)
    c = com.microsoft.BiasGelu(b, x)
    y = org.example.Swirl(c)
  })"));
  for (const char* words :
       {"3 unknown operators", R"(Rleu of domain ai.onnx, in node "first" and 1 more)", R"(did you mean "Relu")",
        "missing from this install", "Swirl of domain org.example", "name one in Config::plugins"}) {
    CHECK_MESSAGE(message.find(words) != std::string::npos, message);
  }
}

TEST_CASE("a file that is no model is called what it is") {
  using namespace std::string_literals;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 9\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html></html>", "HTML page"},
      {"PK\x03\x04\0\0"s, "zip archive"},
      {"\x1c\0\0\0TFL3\0\0"s, "TensorFlow Lite"},
      {"\x10\0\0\0\0\0\0\0{\"a\":1}"s, "safetensors"},
      {"Entry not found", "it is text"},
      {"\xff\xfe\x01\x02", "damaged"},
  };
  for (const auto& row : cases) {
    CHECK_ERROR(row.second, import_onnx_bytes(row.first, built_in_operators()));
  }
}

TEST_CASE("a model that is cut anywhere is refused, and inside its graph is called truncated") {
  const std::string whole = model_bytes("g (float[2] x) => (y) <float[2] w = {1, 2}> { y = Add(x, w) }");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CAPTURE(size);
    CHECK(import_fault(whole.substr(0, size)) != no_error);
  }
  CHECK_ERROR("truncated", import_onnx_bytes(whole.substr(0, whole.size() / 2), built_in_operators()));
}

TEST_CASE("a model with any one byte changed imports or is refused") {
  const std::string whole = model_bytes(R"(g (bool c, float[2] x) => (y) <float[2] w = {1, 2}> {
    y = If(c) <then_branch = a () => (p) { p = local.F <k = 1.0> (x, w) }, else_branch = b () => (x) {}>
  }
  <domain: "local", opset_import: ["": 21]> F <k> (a, b) => (r) { t = Add(a, b) r = Elu <alpha: float = @k> (t) })");
  REQUIRE(import_fault(whole) == no_error);
  for (std::size_t index = 0; index < whole.size(); ++index) {
    for (const int flip : {0x01, 0x08, 0x80}) {
      std::string changed = whole;
      changed[index] = static_cast<char>(changed[index] ^ flip);
      CHECK_NOTHROW(import_fault(changed));
    }
  }
}

TEST_CASE("the oldest files mean opset 1, and state no attribute types") {
  using namespace wire;
  const std::string attribute = nested(1, "axis") + number(3, 2);
  const std::string node = nested(1, "w") + nested(2, "y") + nested(4, "Flatten") + nested(5, attribute);
  const std::string weight = wire::tensor(DType::int64, {}, number(int64_data, 1));
  const Graph graph =
      import_onnx_bytes(number(1, 1) + nested(7, nested(1, node) + nested(5, weight)), built_in_operators());
  CHECK(graph.nodes[0].opset == 1);
  CHECK(graph.nodes[0].attributes.integer("axis") == 2);
}

}  // namespace
}  // namespace tenon::testing
