// Reads the backend's settings, finds its devices, and lists its passes and kernels.
#include "backend.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "cudnn/algorithms.hpp"
#include "device/device.hpp"
#include "device/extensions.hpp"
#include "families.hpp"
#include "tenon/abi/pass_revisions.h"
#include "tenon/kit/compiler.hpp"

namespace tenon::cuda {
namespace {

/// The names are in the order of the enumerators, and the first is the default.
template <typename Enum>
Enum choice_of(kit::Settings settings, const char* key, std::array<std::string_view, 4> names) {
  const std::string wanted = settings.text(key).value_or(std::string(names[0]));
  const auto* found = std::ranges::find(names, wanted);
  if (found == names.end()) {
    kit::invalid(key, " must be ", names[0], ", ", names[1], ", ", names[2], " or ", names[3], ", got ", wanted);
  }
  return static_cast<Enum>(found - names.begin());
}

/// Only the attention pass knows a later revision of an operator.
constexpr tenon_pass_revisions pass_revisions{
    sizeof(tenon_pass_revisions), [](void* /*backend*/, const char* pass, const char* op) {
      return std::int64_t{std::string_view(op) == "Attention" && std::string_view(pass) == "attention" ? 2 : 1};
    }};

int count_devices() {
  // With no driver at all, CUDA's own words are that the driver is too old.
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) {
    kit::unsupported("no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)");
  }
  int count = 0;
  check(cudaGetDeviceCount(&count), "no CUDA device can be used");
  return count;
}

}  // namespace

Backend::Backend(kit::Host host, kit::Settings settings)
    : is_ahead_of_time(kit::is_ahead_of_time(host)),
      precision(choice_of<Precision>(settings, "precision", {"float32", "tf32", "float16", "bfloat16"})),
      attention(choice_of<AttentionMethod>(settings, "attention", {"auto", "tiles", "cublas", "cudnn"})),
      searches(settings.flag("search", false)),
      algorithms_(std::make_unique<Algorithms>()) {
  add_memory_and_streams(*this);
  if (settings.flag("graphs", true)) {
    add_capture(*this);
  }
  // This pass looks at the producers of indices, which later passes would hide.
  add_pass("static-cache", fuse_cache_writes);
  // Attention gets first pick of the matmuls, and chains take what is left.
  add_pass("attention", fuse_attention);
  add_pass("convolution", fuse_convolutions);
  add_pass("projections", fuse_projections);
  add_pass("linear", fuse_matmuls);
  add_pass("elementwise-chains", fuse_chains);
  add_extension(TENON_PASS_REVISIONS_EXTENSION, TENON_PASS_REVISIONS_VERSION, &pass_revisions);

  constexpr int devices_of_a_large_server = 8;
  devices_.resize(is_ahead_of_time ? devices_of_a_large_server : count_devices());
  // A device that cannot be opened is then a reason not to start, which `optional` can pass over.
  if (const std::int64_t chosen = settings.number("device", 0); !is_ahead_of_time && chosen < device_count()) {
    const kit::cuda::DeviceScope scope;
    device(static_cast<std::uint32_t>(chosen));
  }
}

Backend::~Backend() {
  for (Device* used : devices_) {
    if (used != nullptr) {
      used->trim();
    }
  }
}

Device& Backend::device(std::uint32_t number) {
  if (number >= device_count()) {
    kit::invalid("there is no device ", number, " among the ", device_count(), " that CUDA finds");
  }
  const std::scoped_lock lock(mutex_);
  if (devices_[number] == nullptr) {
    devices_[number] = &Device::open(number);
  }
  return *devices_[number];
}

void add_kernels(kit::Registry& registry) {
  kit::set_step_scope([](const std::function<void()>& step) {
    const kit::cuda::DeviceScope scope;
    step();
  });
  add_attention_kernel(registry);
  add_group_query_attention_kernel(registry);
  add_convolution_kernels(registry);
  add_elementwise_kernels(registry);
  add_indexing_kernels(registry);
  add_pooling_kernels(registry);
  add_matmul_kernels(registry);
  add_rearranging_kernels(registry);
  add_row_kernels(registry);
  add_generating_kernels(registry);
  add_integer_kernels(registry);
  add_quantize_kernels(registry);
  add_weight_only_kernels(registry);
  add_recurrent_kernels(registry);
  add_resize_kernel(registry);
  add_rotary_embedding_kernel(registry);
  add_sampling_kernels(registry);
  add_scan_kernels(registry);
  add_scatter_kernels(registry);
  add_selection_kernels(registry);
  add_signal_kernels(registry);
  add_tensor_scatter_kernel(registry);
}

}  // namespace tenon::cuda
