// A backend for a device with memory of its own. Host memory stands in for it: put your driver's calls in `allocate`,
// the copies and the kernel. Each has finished when it returns; abi/devices.h has the streams that let them queue.
#include <algorithm>

#include "tenon/abi/devices.h"
#include "tenon/kit/registry.hpp"

/// The host holds these as handles, and never looks inside.
struct tenon_buffer {
  std::vector<std::byte> bytes;
};

namespace {

using namespace tenon;

constexpr const char* device_kind = "toydevice";

/// One for each runtime. Open the device here, and throw if there is none.
struct Device : kit::Backend {
  Device(kit::Host host, kit::Settings settings);

  static const Device& of(void* backend) { return *static_cast<Device*>(static_cast<kit::Backend*>(backend)); }

  std::uint64_t largest_allocation;
};

tenon_status allocate(void* backend, std::uint32_t /*device*/, std::uint64_t bytes, tenon_buffer** buffer,
                      tenon_error* error) {
  return kit::guard(error, [&] {
    if (bytes > Device::of(backend).largest_allocation) {
      kit::failed("no buffer can be that large");
    }
    *buffer = new tenon_buffer{std::vector<std::byte>(bytes)};
  });
}

tenon_status upload(void* /*backend*/, tenon_stream* /*stream*/, tenon_buffer* target, std::uint64_t offset,
                    const void* source, std::uint64_t bytes, tenon_error* /*error*/) {
  std::copy_n(static_cast<const std::byte*>(source), bytes, target->bytes.data() + offset);
  return TENON_OK;
}

tenon_status download(void* /*backend*/, tenon_stream* /*stream*/, void* target, tenon_buffer* source,
                      std::uint64_t offset, std::uint64_t bytes, tenon_error* /*error*/) {
  std::copy_n(source->bytes.data() + offset, bytes, static_cast<std::byte*>(target));
  return TENON_OK;
}

tenon_status copy(void* backend, tenon_stream* stream, tenon_buffer* target, std::uint64_t target_offset,
                  tenon_buffer* source, std::uint64_t source_offset, std::uint64_t bytes, tenon_error* error) {
  return upload(backend, stream, target, target_offset, source->bytes.data() + source_offset, bytes, error);
}

constexpr tenon_memory_api memory{
    .size = sizeof(tenon_memory_api),
    .device_count = [](void* /*backend*/) -> std::uint32_t { return 1; },
    .allocate = allocate,
    .free = [](void* /*backend*/, std::uint32_t /*device*/, tenon_buffer* buffer) { delete buffer; },
    .upload = upload,
    .download = download,
    .copy = copy,
    .largest_allocation = [](void* backend,
                             std::uint32_t /*device*/) { return Device::of(backend).largest_allocation; },
};

Device::Device(kit::Host /*host*/, kit::Settings settings)
    : largest_allocation(settings.number("largest_allocation", std::int64_t{1} << 30U)) {
  add_extension(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory);
}

/// An operand on the device is a buffer and an offset in it.
float* elements_of(kit::Tensor operand) {
  return reinterpret_cast<float*>(operand.raw()->buffer->bytes.data() + operand.raw()->offset);
}

void leaky_relu(const kit::Call& call) {
  const float alpha = call.node().real("alpha");
  const float* x = elements_of(call.input(0));
  std::transform(x, x + call.input(0).count(), elements_of(call.output()),
                 [alpha](float element) { return element < 0 ? alpha * element : element; });
}

kit::Refusal only_float32(kit::Node node) {
  return node.input(0).dtype() == DType::float32 ? "" : "only float32 is supported";
}

void fill(kit::Registry& registry) {
  registry.backend<Device>(device_kind);
  registry.kernel({"", "LeakyRelu", 1, device_kind}, {.supports = only_float32, .run = leaky_relu});
}

constexpr tenon_plugin plugin = kit::plugin<fill>("toydevice", "1.0", "A backend with memory of its own");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
