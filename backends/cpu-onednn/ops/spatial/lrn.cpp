// Local response normalisation, by oneDNN.
#include "layouts/image_operands.hpp"
#include "onednn/primitive.hpp"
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
  const kit::Tensor input = preparation.input(0);
  const auto images = onednn::MemoryDesc::channels_last(
      {input.size(0), input.size(1), kit::product(input.shape().subspan(2)), 1}, DType::float32);
  const onednn::Primitive primitive(onednn::PrimitiveDesc::lrn(preparation.host(), images, preparation.integer("size"),
                                                               preparation.real("alpha"), preparation.real("beta"),
                                                               preparation.real("bias")));
  preparation.request_scratch(primitive.scratch_bytes());
  preparation.describe("onednn");
  return kit::prepared([primitive](const kit::Call& call) {
    primitive.run(call.host(), {{DNNL_ARG_SRC, call.input(0).data()}, {DNNL_ARG_DST, call.output().data()}},
                  call.scratch());
  });
}

}  // namespace

void add_lrn_kernel(kit::Registry& registry) {
  registry.kernel("LRN", {.supports = refuse_lrn, .prepare = prepare_lrn});
}

}  // namespace tenon::cpu::spatial
