// A plugin with kernels alone: the operators are another plugin's, and the device and the stream a third one's.
#include "kernels.hpp"

namespace {

constexpr tenon_plugin plugin =
    tenon::kit::plugin<tenon::bcq_cuda::add_kernels>("bcq-cuda", TENON_VERSION, "CUDA kernels for the BCQ operators");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
