// Arrays and tensors in device memory that an app can reach.
#include "core/eager/device_memory.hpp"

#include <algorithm>

#include "core/eager/array_state.hpp"
#include "core/eager/call.hpp"
#include "core/eager/copies.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/graph/limit_checks.hpp"
#include "core/memory/app_streams.hpp"

namespace tenon {
namespace {

Tensor tensor_at(const Device& device, DType dtype, std::vector<std::int64_t> shape, void* address,
                 std::shared_ptr<void> owner) {
  const Place place = ArrayAccess::place(device);
  require_interop(place);
  if (!dtype_from_number(static_cast<std::int64_t>(dtype)) || dtype == DType::string) {
    invalid("device memory holds numbers or bools, and not type number {}", static_cast<int>(dtype));
  }
  const std::size_t bytes = byte_size(dtype, checked_count(shape));
  if (address == nullptr && bytes > 0) {
    invalid("the address of {} on {} is null", tensor_type_name(dtype, shape), name_of(place));
  }
  const std::shared_ptr<const Platform>& platform = ArrayAccess::session(device)->platform();
  return TensorAccess::over(dtype, std::move(shape),
                            bytes > 0 ? Storage::borrowed(*place, address, bytes, platform, std::move(owner))
                                      : allocate_on(place, 0, platform));
}

/// The app's hold on an array's memory.
struct Loan {
  ~Loan() {
    if (const std::shared_ptr<ReturnedMemory> to_lane = returned.lock()) {
      to_lane->add(storage, stream);
    } else {
      ReturnedMemory().add(storage, stream);
    }
  }

  std::weak_ptr<ReturnedMemory> returned;
  std::shared_ptr<Storage> storage;
  void* stream;
};

}  // namespace

LentStream::LentStream(const Device& device, void* stream) {
  require_interop(ArrayAccess::place(device));
  lend_stream(this, *ArrayAccess::place(device), stream);
}

LentStream::~LentStream() { take_back_stream(this); }

Tensor borrow_device_memory(const Device& device, DType dtype, std::vector<std::int64_t> shape, void* address,
                            std::shared_ptr<void> owner) {
  if (reinterpret_cast<std::uintptr_t>(address) % device_tensor_alignment != 0 && checked_count(shape) > 0) {
    invalid(
        "device memory can be borrowed only at a multiple of {} bytes, got {}; copy_device_memory takes any address",
        device_tensor_alignment, fmt::ptr(address));
  }
  return tensor_at(device, dtype, std::move(shape), address, std::move(owner));
}

Array copy_device_memory(const Device& device, DType dtype, std::vector<std::int64_t> shape, const void* address,
                         std::shared_ptr<void> owner) {
  const Tensor source = tensor_at(device, dtype, std::move(shape), const_cast<void*>(address), std::move(owner));
  return snapshot(borrow_on_device(source, device.runtime()));
}

Array borrow_on_device(const Tensor& tensor, const Runtime& runtime) {
  const std::shared_ptr<Session> session = Session::of(runtime);
  const std::shared_ptr<Storage>& storage = TensorAccess::storage(tensor);
  if (storage->owner != session->platform()) {
    invalid("the tensor is on another runtime's {}", tensor.device());
  }
  if (tensor.count() == 0) {
    return Array(Tensor(tensor.dtype(), tensor.shape()), ArrayAccess::device(session, storage->place));
  }
  if (!storage->is_borrowed()) {
    invalid("the tensor on {} is a Context's, so an array can only copy it", tensor.device());
  }
  check_rank(tensor.shape().size(), config_of(*session).limits);
  const auto cell = std::make_shared<Cell>(ArrayType::of(tensor.dtype(), tensor.shape()), storage->place);
  cell->storage = storage;
  cell->is_shared = true;
  cell->variable.set_has_contents();
  // The app's stream may be another one by the time of the first call.
  session->shielded([&] {
    session->lane(cell->place).run({}, [&](Workspace& workspace) { workspace.stream(*cell->place).follow_app(); });
  });
  return array_around(cell, session);
}

Tensor share_with_stream(const Array& array, void* stream) {
  const ArrayState& state = materialised(array);
  require_interop(state.place);
  if (state.storage != StorageKind::dense) {
    invalid("only a dense array can share its memory, and this is sparse {}", array.type_name());
  }
  const CellPtr& cell = state.cell;
  DeviceLane& lane = state.session->device(*state.place);
  state.session->visit(*cell, Access::read, [&] {
    // The app could not be told of a fault later.
    if (stream == nullptr || std::ranges::any_of(cell->epochs, &SyncEpoch::is_in_doubt)) {
      await_device(*state.session, cell);
    }
  });
  std::shared_ptr<Storage> memory;
  state.session->visit(*cell, Access::update, [&] {
    lane.run({.reads = {&cell, 1}, .waits = stream == nullptr}, [&](Workspace& workspace) {
      cell->checkpoint.reset();
      cell->own(workspace);
      if (cell->is_rolled_back) {
        cell->checkpoint = cell->value().tensor();
      }
      cell->is_shared = true;
      cell->is_written = true;
      memory = cell->storage;
      if (stream != nullptr && stream != app_stream(*state.place)) {  // The lane sees to that one.
        lane.stream()->lead(stream);
      }
    });
  });
  std::shared_ptr<void> loan = std::make_shared<Loan>(lane.returned_memory(), memory, stream);
  return TensorAccess::over(state.dtype, cell->shape(), Storage::alias(*memory, std::move(loan)));
}

Tensor share_device_memory(const Array& array) {
  const Place place = ArrayAccess::state(array).place;
  require_interop(place);
  return share_with_stream(array, app_stream(*place));
}

void* device_address(const Tensor& tensor) {
  require_interop(tensor.is_on_host() ? nullptr : TensorAccess::storage(tensor)->place);
  return TensorAccess::storage(tensor)->device_address();
}

}  // namespace tenon
