// The slots of tenon_regions_api.
#include <algorithm>

#include "core/loader/abi_tables.hpp"
#include "core/onnx/region_export.hpp"
#include "core/passes/graph_views.hpp"
#include "core/plan/compile_cache.hpp"

namespace tenon {
namespace {

const FusedKernel& region_of(const tenon_node* node) {
  const FusedKernel* fused = node != nullptr ? NodeView::of(node).node().fused.get() : nullptr;
  if (fused == nullptr || !fused->region) {
    invalid("the node is not a region of {}", TENON_REGIONS_EXTENSION);
  }
  return *fused;
}

/// By value of the region, as the view shows it.
std::vector<Shape> shapes_shown(const tenon_node& view, const Graph& region) {
  std::vector<Shape> shapes(region.values.size());
  const auto note = [&](const std::vector<ValueId>& values, const tenon_tensor* const* tensors) {
    for (std::size_t position = 0; position < values.size(); ++position) {
      if (values[position] != no_value) {
        shapes[values[position]] = TensorView::of(tensors[position]).type().shape.value();
      }
    }
  };
  for (std::size_t member = 0; member < region.nodes.size(); ++member) {
    note(region.nodes[member].inputs, view.members[member]->inputs);
    note(region.nodes[member].outputs, view.members[member]->outputs);
  }
  return shapes;
}

void write_onnx(const tenon_node* node, const tenon_onnx_writer* table) {
  const FusedKernel& fused = region_of(node);
  const tenon_onnx_writer writer = copy_table("tenon_onnx_writer", table, &tenon_onnx_writer::write_model);
  require_slots("tenon_onnx_writer", {{"write_model", writer.write_model}});
  const std::string data_file = text_from_abi(writer.data_file);
  if (!data_file.empty()) {
    require_slots("tenon_onnx_writer", {{"write_data", writer.write_data}});
  }
  if (fused.opset == 0) {
    invalid("a region can be written as ONNX only if tenon_regions names an opset");
  }
  const ExportedModel model = export_region(*fused.region, shapes_shown(*node, *fused.region), fused.opset, data_file);
  const auto send = [&](auto* slot, std::string_view bytes) {
    if (!bytes.empty()) {
      call_plugin([&](tenon_error* error) { return slot(writer.user, bytes.data(), bytes.size(), error); });
    }
  };
  send(writer.write_model, model.bytes);
  for (const std::string_view piece : model.data) {
    send(writer.write_data, piece);
  }
}

void obtain_for_region(const tenon_node* node, const tenon_compiler* compiler) {
  const FusedKernel& fused = region_of(node);
  const void* cache = node->host->extension(node->host, TENON_COMPILER_EXTENSION, TENON_COMPILER_VERSION);
  static_cast<const CompileCache*>(static_cast<const tenon_compiler_api*>(cache))
      ->serve(*node, fused.kernel.plugin, compiler);
  // The blob has the weights now.
  for (const GraphValue& value : fused.region->values) {
    if (const ConstantPtr& weight = value.type.constant) {
      weight->evict(0, weight->byte_size());
    }
  }
}

}  // namespace

const tenon_regions_api& regions_extension() {
  static constexpr tenon_regions_api table{
      .size = sizeof(tenon_regions_api),
      .write_onnx = [](const tenon_node* region, const tenon_onnx_writer* writer,
                       tenon_error* error) { return kit::guard(error, [&] { write_onnx(region, writer); }); },
      .obtain = [](const tenon_node* region, const tenon_compiler* compiler,
                   tenon_error* error) { return kit::guard(error, [&] { obtain_for_region(region, compiler); }); },
  };
  return table;
}

}  // namespace tenon
