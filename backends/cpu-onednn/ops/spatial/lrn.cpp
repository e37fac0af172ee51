// Local response normalisation, by oneDNN.
#include "layouts/image_operands.hpp"
#include "onednn/kernels.hpp"
#include "ops/spatial/kernels.hpp"

namespace tenon::cpu::spatial {
namespace {

kit::Refusal refuse_lrn(kit::Node node) {
  // oneDNN centres every window, whereas ONNX puts the extra channel of an even one at its end.
  return node.integer("size") % 2 == 0 ? "it takes windows of an odd size" : refuse_unless_images(node);
}

std::unique_ptr<kit::Prepared> prepare_lrn(const kit::Preparation& preparation) {
  want_image(preparation, 0);
  make_image(preparation);
  return prepare_with_onednn("tenon_onednn_lrn", preparation);
}

}  // namespace

void add_lrn_kernel(kit::Registry& registry) {
  registry.kernel("LRN", {.supports = refuse_lrn, .prepare = prepare_lrn});
}

}  // namespace tenon::cpu::spatial
