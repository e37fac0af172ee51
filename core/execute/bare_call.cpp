#include "core/execute/bare_call.hpp"

#include <algorithm>

#include "shape_inference/fail.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

constexpr tenon_call_api bare_services{
    .size = sizeof(tenon_call_api),
    .size_output =
        [](const tenon_call* call, std::uint64_t output, std::int64_t rank, const std::int64_t* shape,
           tenon_error* error) {
          return kit::guard(error, [&] {
            const tenon_tensor* sized = output < call->node->output_count ? call->outputs[output] : nullptr;
            if (sized == nullptr || sized->rank != rank || !std::equal(shape, shape + rank, sized->shape)) {
              failed("the kernel sizes output {} otherwise than the rule does", output);
            }
          });
        },
    .context_state =
        [](const tenon_call* call, std::uint64_t bytes, void** memory, tenon_error* error) {
          return kit::guard(error, [&] {
            std::vector<std::byte>& state = static_cast<const BareCall*>(call)->context_state;
            state.resize(std::max<std::size_t>({state.size(), bytes, 1}));
            *memory = state.data();
          });
        },
    .random_key =
        [](const tenon_call* /*call*/, std::uint64_t* /*key*/, tenon_error* error) {
          return error->report(error, TENON_FAILED, "the kernel draws a key, but its operator is not TENON_OP_RANDOM");
        },
};

}  // namespace

BareCall::BareCall() : tenon_call{sizeof(tenon_call), &bare_services} {}

}  // namespace tenon
