// oneDNN's local response normalisation.
#include "onednn/kernels.hpp"
#include "onednn/primitive.hpp"

namespace tenon::cpu {

extern "C" [[gnu::visibility("default")]] PrepareWithOnednn tenon_onednn_lrn;

void tenon_onednn_lrn(const kit::Preparation& preparation, std::unique_ptr<kit::Prepared>& prepared) {
  const kit::Tensor input = preparation.input(0);
  const dnnl::memory::desc images({input.size(0), input.size(1), kit::product(input.shape().subspan(2)), 1},
                                  dnnl::memory::data_type::f32, dnnl::memory::format_tag::nhwc);
  const Primitive primitive(dnnl::lrn_forward::primitive_desc(
      onednn_engine(preparation.host()), dnnl::prop_kind::forward_inference, dnnl::algorithm::lrn_across_channels,
      images, images, preparation.integer("size"), preparation.real("alpha"), preparation.real("beta"),
      preparation.real("bias"), reentrant_attributes(), /*allow_empty=*/true));
  preparation.request_scratch(primitive.scratch_bytes());
  prepared = kit::prepared([primitive](const kit::Call& call) {
    primitive.run(call.host(), {{DNNL_ARG_SRC, call.input(0).data()}, {DNNL_ARG_DST, call.output().data()}},
                  call.scratch());
  });
}

}  // namespace tenon::cpu
