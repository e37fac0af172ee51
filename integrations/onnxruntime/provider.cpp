#include "provider.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "fused_kernel.hpp"
#include "model_writer.hpp"
#include "options.hpp"

namespace tenon::ort {

Provider::Provider(const Config& config, Ort::Logger logger, const Placeholders* placeholders)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      logger_(logger),
      placeholders_(placeholders),
      runtime_(config),
      partitioner_(runtime_) {
  for (const auto& [name, range] : config.dims) {
    sizes_.configured_dims.insert(name);
  }
  GetName = [](const OrtEp* /*self*/) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] {
      try {
        static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims);
      } catch (...) {
        static_cast<Provider*>(self)->claim_fault_ = std::current_exception();
        throw;
      }
    });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* /*options*/) noexcept {
    return guarded([&] {
      if (const std::exception_ptr& fault = static_cast<Provider*>(self)->claim_fault_) {
        std::rethrow_exception(fault);
      }
    });
  };
  Compile = [](OrtEp* self, const OrtGraph** groups, const OrtNode** fused_nodes, std::size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** /*context_nodes*/) noexcept {
    return guarded([&] {
      for (std::size_t index = 0; index < count; ++index) {
        kernels[index] =
            static_cast<Provider*>(self)->compile(Ort::ConstGraph(groups[index]), Ort::ConstNode(fused_nodes[index]));
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) {
      delete static_cast<FusedKernel*>(kernel);
    }
  };
}

void Provider::note_model_inputs(Ort::ConstGraph model) {
  Names unused = sizes_.configured_dims;
  for (const Ort::ConstValueInfo& input : model.GetInputs()) {
    sizes_.model_inputs.insert(input.GetName());
    if (is_tensor(input)) {
      for (const char* label : input.TypeInfo().GetTensorTypeAndShapeInfo().GetSymbolicDimensions()) {
        unused.erase(label);
      }
    }
  }
  if (!unused.empty()) {
    throw Error(Status::invalid, fmt::format("no input has a dimension named \"{}\"", *unused.begin()));
  }
}

InputSizes Provider::input_sizes_in(Ort::ConstGraph graph) const {
  return graph.GetParentNode() == nullptr ? sizes_ : InputSizes{.configured_dims = sizes_.configured_dims};
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  const bool is_main = graph.GetParentNode() == nullptr;
  if (is_main) {
    note_model_inputs(graph);
  }
  const Partition partition = partitioner_.partition(graph, input_sizes_in(graph));
  // Each Program has its own copy of its weights, so ONNX Runtime can free them.
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
  for (const std::vector<Ort::ConstNode>& group : partition.groups) {
    const std::vector<const OrtNode*> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &options));
  }
  std::ranges::for_each(partition.left, [&](const LeftNode& left) { report(left); });
  // The main graph is offered last, and again whenever ONNX Runtime has inlined a function in it.
  if (is_main) {
    shares_session_ = !partition.left.empty();
  }
}

void Provider::report(const LeftNode& left) const {
  const std::string op = left.node.GetOperatorType();
  const std::string plugin = placeholders_ != nullptr ? placeholders_->plugin_of(left.node.GetDomain(), op) : "";
  const std::string message = fmt::format("node \"{}\" ({}) is left: {}", node_name(left.node), op, left.reason);
  if (plugin.empty()) {
    log(logger_, ORT_LOGGING_LEVEL_INFO, message);
  } else {
    // The session is about to fail, with an error that cannot tell why.
    log(logger_, ORT_LOGGING_LEVEL_ERROR,
        fmt::format("{}. Only Tenon can run it, with \"{}\" among the provider's plugins", message, plugin));
  }
}

OrtNodeComputeInfo* Provider::compile(Ort::ConstGraph group, Ort::ConstNode fused_node) const {
  const std::vector<Ort::ConstNode> nodes = group.GetNodes();
  Region region(group, nodes);
  region.outputs = values_made_by(fused_node);
  const WrittenModel model = write_model(region, input_sizes_in(group));
  return new FusedKernel(runtime_.load_bytes(model.bytes, model.weights), fused_node, shares_session_);
}

}  // namespace tenon::ort
