// Local response normalisation, by oneDNN.
#include "image_operands.hpp"
#include "onednn.hpp"
#include "spatial/kernels.hpp"

namespace tenon::cpu::spatial {
namespace {

kit::Refusal supports(kit::Node node) {
  // oneDNN centres every window, whereas ONNX puts the extra channel of an even one at its end.
  return node.integer("size") % 2 == 0 ? "it takes windows of an odd size" : refuse_unless_images(node);
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) {
  const kit::Tensor input = preparation.input(0);
  const dnnl::memory::desc images({input.size(0), input.size(1), kit::product(input.shape().subspan(2)), 1},
                                  dnnl::memory::data_type::f32, dnnl::memory::format_tag::nhwc);
  const Primitive primitive(dnnl::lrn_forward::primitive_desc(
      onednn_engine(preparation.host()), dnnl::prop_kind::forward_inference, dnnl::algorithm::lrn_across_channels,
      images, images, preparation.integer("size"), preparation.real("alpha"), preparation.real("beta"),
      preparation.real("bias"), reentrant_attributes(), /*allow_empty=*/true));
  want_image(preparation, 0);
  make_image(preparation);
  preparation.request_scratch(primitive.scratch_bytes());
  return kit::prepared([primitive](const kit::Call& call) {
    primitive.run(call.host(), {{DNNL_ARG_SRC, call.input(0).data()}, {DNNL_ARG_DST, call.output().data()}},
                  call.scratch());
  });
}

}  // namespace

void add_lrn_kernel(kit::Registry& registry) { registry.kernel("LRN", {.supports = supports, .prepare = prepare}); }

}  // namespace tenon::cpu::spatial
