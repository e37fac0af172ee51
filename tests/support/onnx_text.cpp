// The one file that uses libonnx, for its text parser.
#include "tests/support/onnx_text.hpp"

// Under ThreadSanitizer, protobuf's headers add a member to each message, which those that libonnx makes do not have.
#include <absl/base/config.h>
#undef ABSL_HAVE_THREAD_SANITIZER
#include <onnx/defs/parser.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "core/ops/registry.hpp"
#include "core/os/file_writer.hpp"

namespace tenon::testing {
namespace {

/// A fault in a test's own text is no tenon::Error, so it cannot pass for an expected one.
template <typename Parsed>
void parse(const std::string& text, Parsed& parsed) {
  onnx::OnnxParser parser(text.c_str());
  const onnx::Common::Status status = parser.Parse(parsed);
  if (!status.IsOK() || !parser.EndOfInput()) {
    throw std::logic_error("cannot parse " + text + "\n" + status.ErrorMessage());
  }
}

/// The tests' models are the fuzzers' seeds.
void keep_if_asked(const std::string& model) {
  if (const char* folder = std::getenv("TENON_TEST_MODELS")) {
    write_file(fmt::format("{}/{:016x}.onnx", folder, std::hash<std::string>()(model)), {model});
  }
}

std::string with_head(onnx::ModelProto& model, std::int64_t opset) {
  if (!model.has_ir_version()) {
    model.set_ir_version(onnx::IR_VERSION);
  }
  if (model.opset_import().empty()) {
    std::set<std::string> domains = {""};
    for (const onnx::NodeProto& node : model.graph().node()) {
      domains.insert(node.domain());
    }
    for (const std::string& domain : domains) {
      onnx::OperatorSetIdProto& import = *model.add_opset_import();
      import.set_domain(domain);
      const std::int64_t standard_version = opset == newest_opset ? latest_opset : opset;
      import.set_version(domain.empty() ? standard_version : 1);
    }
  }
  std::string bytes = model.SerializeAsString();
  keep_if_asked(bytes);
  return bytes;
}

void add_initializer(onnx::GraphProto& graph, const std::string& name, const Tensor& tensor) {
  onnx::TensorProto& initializer = *graph.add_initializer();
  initializer.set_name(name);
  initializer.set_data_type(static_cast<int>(tensor.dtype()));
  initializer.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() != DType::string) {
    initializer.mutable_raw_data()->assign(static_cast<const char*>(tensor.data()), tensor.byte_size());
    return;
  }
  for (std::int64_t index = 0; index < tensor.count(); ++index) {
    initializer.add_string_data(std::string(tensor.string(index)));
  }
}

/// Appends what the graph and its subgraphs read, but for the values that `made` names or that they make.
void list_reads(const onnx::GraphProto& graph, std::set<std::string> made, std::vector<std::string>& reads) {
  for (const onnx::ValueInfoProto& input : graph.input()) {
    made.insert(input.name());
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    made.insert(initializer.name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& input : node.input()) {
      if (!input.empty() && !made.contains(input) && std::find(reads.begin(), reads.end(), input) == reads.end()) {
        reads.push_back(input);
      }
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      list_reads(attribute.g(), made, reads);
    }
    made.insert(node.output().begin(), node.output().end());
  }
}

void add_unread_as_outputs(onnx::GraphProto& graph) {
  std::vector<std::string> reads;
  for (const onnx::NodeProto& node : graph.node()) {
    onnx::GraphProto alone;
    *alone.add_node() = node;
    list_reads(alone, {}, reads);
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) {
      if (!output.empty() && std::find(reads.begin(), reads.end(), output) == reads.end()) {
        graph.add_output()->set_name(output);
      }
    }
  }
}

}  // namespace

std::string model_bytes(const std::string& text, std::int64_t opset) {
  onnx::ModelProto model;
  parse(text, model);
  return with_head(model, opset);
}

bool is_bare(const std::string& text) {
  const std::size_t sign = text.find_first_of("=(<");
  return sign != std::string::npos && text[sign] == '=';
}

std::string model_around(const std::string& nodes, const std::vector<FreeValue>& values, std::int64_t opset) {
  onnx::ModelProto model;
  parse("g () => () {" + nodes + "\n}", model);
  onnx::GraphProto& graph = *model.mutable_graph();
  std::vector<std::string> names;
  list_reads(graph, {}, names);
  if (names.size() != values.size()) {
    throw std::logic_error(fmt::format("{} reads {} values, but {} are given", nodes, names.size(), values.size()));
  }
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (values[index].constant.dtype() != DType::none) {
      add_initializer(graph, names[index], values[index].constant);
    } else {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(names[index]);
      parse(values[index].type, *input.mutable_type());
    }
  }
  add_unread_as_outputs(graph);
  return with_head(model, opset);
}

std::string onnx_name(DType dtype) { return onnx::PrimitiveTypeNameMap::ToString(static_cast<int>(dtype)); }

}  // namespace tenon::testing
