// The operators that are strided copies: Transpose, Slice, Expand, Tile, Concat, Split and the block shuffles.
#include <optional>
#include <utility>

#include "families.hpp"
#include "kernels/copies.hpp"
#include "tenon/kit/append.hpp"

namespace tenon::cuda {
namespace {

std::unique_ptr<kit::Prepared> prepare_copies(const kit::Preparation& node) {
  std::vector<kit::StridedView> inputs(node.is("Concat") ? node.input_count() : 1);
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    // A carried cache is read where it lies, with its spare capacity.
    const bool is_dense = node.arriving_layout(index) == nullptr;
    inputs[index] = is_dense ? kit::accept_capacity(node, index) : take_as_it_arrives(node, index);
  }
  node.skip_inputs_from(inputs.size());

  // The outputs keep the first input's layout, unless their second axis need not be its channels.
  const tenon_layout* layout = node.is("Transpose") || node.is("Expand") ? nullptr : node.arriving_layout(0);
  std::vector<kit::StridedView> outputs(node.output_count());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (!node.output(index)) {
      kit::unsupported("a part is omitted");
    }
    node.make_layout(index, layout);
    outputs[index] = view_of(node.output(index).shape(), layout);
  }

  std::optional<kit::Append> append;
  if (node.is("Concat") && layout == nullptr) {
    outputs[0] = append.emplace(node, 0, 0, node.integer("axis")).present();
  }

  Copies copies;
  Copies appended;
  for (const auto& [source, target, input, output] : kit::copies_of(node, inputs, outputs)) {
    copies.add(node.output().dtype(), input, source, output, target);
    if (append && input > 0) {
      appended.add(node.output().dtype(), input, source, output, target);
    }
  }
  // As when heads are transposed with a single position. In place, there is nothing to launch.
  if (inputs.size() == 1 && outputs.size() == 1 && !append && copies.is_plain()) {
    node.allow_in_place(0, 0);
  }
  if (copies.is_tiled()) {
    node.describe("tiles");
  }
  return kit::prepared(
      [append = std::move(append), copies = std::move(copies), appended = std::move(appended)](const kit::Call& call) {
        (append && append->is_in_place(call) ? appended : copies).run(call);
      });
}

}  // namespace

void add_rearranging_kernels(kit::Registry& registry) {
  for (const char* op : {"DepthToSpace", "Expand", "Slice", "Split", "Tile", "Transpose"}) {
    registry.kernel(on_cuda(op), {.supports = refuse_unmovable, .prepare = prepare_copies});
  }
  for (const char* op : {"Concat", "SpaceToDepth"}) {
    registry.kernel(on_cuda(op, 2), {.supports = refuse_unmovable, .prepare = prepare_copies});
  }
}

}  // namespace tenon::cuda
