// Converts between the dense and the channels-last layout.
#include "channels_last.hpp"

#include "kernels/copies.hpp"
#include "tenon/cuda_launch.hpp"

namespace tenon::cuda {
namespace {

std::uint64_t stored_bytes(const tenon_layout* /*layout*/, const tenon_tensor* tensor) {
  return kit::Tensor(tensor).byte_size();
}

tenon_status convert(const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] {
    const kit::cuda::DeviceScope scope;
    const kit::Tensor input(call->inputs[0]);
    const kit::Tensor output(call->outputs[0]);
    Copies copies;
    copies.add(input.dtype(), 0, view_of(input.shape(), input.layout()), 0, view_of(input.shape(), output.layout()));
    copies.run({call, error});
  });
}

}  // namespace

const tenon_layout channels_last{sizeof(tenon_layout), "channels-last", nullptr, stored_bytes, convert};

}  // namespace tenon::cuda
