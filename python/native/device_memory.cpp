// Device memory and streams that cross with no copy, for DLPack. Addresses and streams are integers, and 0 is none.
#include "core/eager/device_memory.hpp"

#include <nanobind/stl/pair.h>

#include "core/eager/array_state.hpp"
#include "core/eager/session.hpp"
#include "core/memory/app_streams.hpp"
#include "python/native/bridge.hpp"

namespace tenon::python {
namespace {

std::optional<DlpackDevice> dlpack_device_of(const Device& device) {
  const Place place = ArrayAccess::place(device);
  return place != nullptr && place->interop.import_memory != nullptr ? std::optional(dlpack_device_at(place))
                                                                     : std::nullopt;
}

Device find_dlpack_device(const Runtime& runtime, DlpackDevice wanted) {
  const std::shared_ptr<Session> session = Session::of(runtime);
  for (const Devices::Entry& entry : session->platform()->devices.all()) {
    if (const Device device = ArrayAccess::device(session, entry.place); dlpack_device_of(device) == wanted) {
      return device;
    }
  }
  unsupported(
      "the tensor is on device {} of DLPack's type {}, and none of the runtime's backends has that; list the one that "
      "does, or copy the tensor to the host",
      wanted.second, wanted.first);
}

Tensor borrow_address(const Device& device, DType dtype, Shape shape, std::uintptr_t address, nb::handle owner,
                      bool is_read_only) {
  std::shared_ptr<void> kept = keep(owner);
  const Unlocked unlocked;
  Tensor tensor = borrow_device_memory(device, dtype, std::move(shape), reinterpret_cast<void*>(address), kept);
  // An operator that writes to its input then gets a copy.
  TensorAccess::storage(tensor)->is_constant = is_read_only;
  return tensor;
}

Array copy_address(const Device& device, DType dtype, Shape shape, std::uintptr_t address, nb::handle owner) {
  std::shared_ptr<void> kept = keep(owner);
  const Unlocked unlocked;
  return copy_device_memory(device, dtype, std::move(shape), reinterpret_cast<const void*>(address), kept);
}

Tensor share_array(const Array& array, std::uintptr_t stream) {
  Tensor tensor;
  interruptibly([&] { tensor = share_with_stream(array, reinterpret_cast<void*>(stream)); });
  return tensor;
}

}  // namespace

DlpackDevice dlpack_device_at(const detail::Backend* place) {
  constexpr int host = 1;
  return place != nullptr ? DlpackDevice(place->interop.dlpack_device_type, place->device) : DlpackDevice(host, 0);
}

void bind_device_memory(nb::module_& module) {
  module.attr("device_alignment") = device_tensor_alignment;
  module.def("dlpack_device", dlpack_device_of);
  module.def("find_dlpack_device", find_dlpack_device);
  module.def("app_stream", [](const Device& device) {
    return reinterpret_cast<std::uintptr_t>(app_stream(*ArrayAccess::place(device)));
  });
  module.def("default_stream", [](const Device& device) {
    return reinterpret_cast<std::uintptr_t>(ArrayAccess::place(device)->interop.default_stream);
  });
  module.def("borrow_device_memory", borrow_address);
  module.def("copy_device_memory", copy_address);
  module.def("share_device_memory", share_array);
}

}  // namespace tenon::python
