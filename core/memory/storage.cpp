#include "core/memory/storage.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>

#include "core/loader/abi_tables.hpp"
#include "core/loader/supervisor.hpp"
#include "core/os/host_memory.hpp"

namespace tenon {
namespace {

/// The caller has to keep it from freeing the buffer.
std::shared_ptr<Storage> storage_over(const Storage& memory) {
  auto storage = std::make_shared<Storage>();
  storage->data = memory.data;
  storage->buffer = memory.buffer;
  storage->place = memory.place;
  storage->serial = memory.serial;
  storage->capacity = memory.capacity;
  storage->owner = memory.owner;
  return storage;
}

}  // namespace

std::string name_of(Place place) { return place != nullptr ? fmt::format("{}:{}", place->name, place->device) : "cpu"; }

Storage::~Storage() {
  if (buffer != nullptr && !is_lease() && !is_borrowed() && !place->is_inherited()) {
    place->memory.free(place->instance, place->device, buffer);
  }
}

std::shared_ptr<Storage> Storage::on_host(std::size_t bytes) {
  auto storage = std::make_shared<Storage>();
  std::shared_ptr<void> memory = allocate_host_memory(bytes);
  storage->data = memory.get();
  storage->owner = std::move(memory);
  storage->capacity = bytes;
  return storage;
}

std::shared_ptr<Storage> Storage::on_device(const Backend& backend, std::size_t bytes,
                                            std::shared_ptr<const void> platform) {
  backend.begin_use();
  auto storage = std::make_shared<Storage>();
  static constinit std::atomic<std::uint64_t> buffers_made = 0;
  storage->serial = ++buffers_made;
  storage->place = &backend;
  storage->owner = std::move(platform);
  storage->capacity = bytes;
  tenon_buffer* buffer = nullptr;
  try {
    call_plugin([&](tenon_error* error) {
      return backend.memory.allocate(backend.instance, backend.device, std::max<std::size_t>(bytes, 1), &buffer, error);
    });
  } catch (const Error& fault) {
    note_full_device(backend);
    throw located(fmt::format("{} could not allocate {} bytes", backend.name, bytes), fault);
  }
  storage->buffer = buffer;
  return storage;
}

std::shared_ptr<Storage> Storage::borrowed(const Backend& backend, void* address, std::size_t bytes,
                                           std::shared_ptr<const void> platform, std::shared_ptr<void> lender) {
  struct Import {
    ~Import() {
      if (buffer != nullptr && backend.interop.release_memory != nullptr && !backend.is_inherited()) {
        backend.interop.release_memory(backend.instance, backend.device, buffer);
      }
    }

    const Backend& backend;
    std::shared_ptr<void> lender;
    tenon_buffer* buffer = nullptr;
  };
  backend.begin_use();
  auto storage = std::make_shared<Storage>();
  auto import = std::make_shared<Import>(backend, std::move(lender));
  tenon_buffer* buffer = nullptr;
  try {
    call_plugin([&](tenon_error* error) {
      return backend.interop.import_memory(backend.instance, backend.device, address, bytes, &buffer, error);
    });
  } catch (const Error& fault) {
    throw located(fmt::format("{} cannot use the {} bytes at {}", name_of(&backend), bytes, address), fault);
  }
  storage->buffer = import->buffer = buffer;
  storage->place = &backend;
  // An app that lends the same memory for every call then has its recordings replayed.
  storage->serial = ~reinterpret_cast<std::uintptr_t>(address);
  storage->capacity = bytes;
  storage->owner = std::move(platform);
  storage->lender = std::move(import);
  return storage;
}

std::shared_ptr<Storage> Storage::alias(const Storage& memory, std::shared_ptr<void> lender) {
  std::shared_ptr<Storage> storage = storage_over(memory);
  storage->lender = std::move(lender);
  return storage;
}

std::shared_ptr<Storage> Storage::lease(std::shared_ptr<Storage> memory, Capacity capacity) {
  std::shared_ptr<Storage> storage = storage_over(*memory);
  storage->leased = std::move(memory);
  storage->spare = capacity;
  return storage;
}

void TensorAccess::assign(Value& value, DType dtype, std::span<const std::int64_t> shape,
                          std::shared_ptr<Storage> storage) {
  value.tensor_.shape_.assign(shape.begin(), shape.end());
  value.tensor_.dtype_ = dtype;
  value.tensor_.storage_ = std::move(storage);
  value.parts_ = nullptr;
}

void TensorAccess::clear(Value& value) { assign(value, DType::none, {}, nullptr); }

std::vector<Tensor>& TensorAccess::own_sequence(Value& value) {
  if (!is_sole(value.parts_)) {
    value = Value(value.sequence());
  }
  return const_cast<std::vector<Tensor>&>(*value.parts_);
}

Value TensorAccess::with_parts(const Value& container, std::vector<Tensor> parts) {
  Value value(std::move(parts));
  value.container_ = container.container_;
  return value;
}

Value TensorAccess::zipped(Tensor keys, Tensor rows) {
  Value value(std::vector{std::move(keys), std::move(rows)});
  value.container_ = Value::Container::map_sequence;
  return value;
}

Tensor TensorAccess::reshaped(const Tensor& tensor, std::vector<std::int64_t> shape) {
  Tensor result = tensor;
  result.shape_ = std::move(shape);
  return result;
}

Tensor TensorAccess::over(DType dtype, std::vector<std::int64_t> shape, std::shared_ptr<Storage> storage) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.storage_ = std::move(storage);
  return tensor;
}

Tensor TensorAccess::of(const ConstantPtr& constant) {
  Tensor tensor;
  tensor.dtype_ = constant->dtype();
  tensor.shape_ = constant->shape();
  tensor.storage_ = std::make_shared<Storage>();
  tensor.storage_->data = const_cast<void*>(constant->data());
  tensor.storage_->capacity = constant->byte_size();
  tensor.storage_->owner = constant;
  tensor.storage_->is_constant = true;
  return tensor;
}

bool has_canonical_bools(const Tensor& tensor) {
  if (tensor.dtype() != DType::boolean || TensorAccess::storage(tensor)->place != nullptr) {
    return true;
  }
  const auto* bytes = static_cast<const std::uint8_t*>(tensor.data());
  return std::reduce(bytes, bytes + tensor.count(), std::uint8_t{0}, std::bit_or<std::uint8_t>()) <= 1;
}

Tensor canonical_bools(const Tensor& tensor) {
  if (has_canonical_bools(tensor)) {
    return tensor;
  }
  Tensor copy(DType::boolean, tensor.shape());
  std::copy_n(static_cast<const std::uint8_t*>(tensor.data()), tensor.count(), static_cast<bool*>(copy.data()));
  return copy;
}

}  // namespace tenon
