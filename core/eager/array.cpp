// Making arrays, asking about them and reading them.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/eager/call.hpp"
#include "core/eager/copies.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/eager/device_memory.hpp"
#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/storage.hpp"
#include "core/graph/limit_checks.hpp"
#include "tenon/arithmetic.hpp"

namespace tenon {
namespace {

/// Takes a tensor in host memory that nothing else will write to.
Array array_of(const Tensor& tensor, const Device& device, ConstantPtr known = nullptr) {
  const std::shared_ptr<Session>& session = ArrayAccess::session(device);
  const Place place = ArrayAccess::place(device);
  check_rank(tensor.shape().size(), config_of(*session).limits);
  const bool is_small = tensor.count() <= most_carried_elements;
  auto cell =
      std::make_shared<Cell>(ArrayType::of(tensor.dtype(), tensor.shape()), nullptr, is_small ? known : nullptr);
  cell->storage = TensorAccess::storage(tensor);
  cell->variable.set_has_contents();
  if (place != nullptr) {
    known = known || !is_small ? known : Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
    const CellPtr source = std::exchange(cell, std::make_shared<Cell>(cell->type, place, is_small ? known : nullptr));
    queue_copy(*session, source, cell);
  }
  return array_around(std::move(cell), session);
}

Array array_of(const std::vector<Tensor>& sequence, const Device& device) {
  if (sequence.empty()) {
    invalid("an empty sequence has no element type; the operator SequenceEmpty makes one that has");
  }
  std::vector<Tensor> copies;
  for (const Tensor& element : sequence) {
    if (element.dtype() != sequence.front().dtype() || element.dtype() == DType::none) {
      invalid("the tensors of a sequence need one element type, got {} and {}", sequence.front().dtype(),
              element.dtype());
    }
    copies.push_back(element.clone());
  }
  const auto cell = std::make_shared<Cell>(
      ArrayType::of(ValueType{.dtype = sequence.front().dtype(), .is_sequence = true}, {}), nullptr);
  require_placeable(*cell->type, ArrayAccess::place(device));
  cell->whole = std::move(copies);
  return array_around(cell, ArrayAccess::session(device));
}

Tensor host_tensor(DType dtype, std::vector<std::int64_t> shape, const Device& device) {
  const std::size_t bytes = byte_size(dtype, checked_count(shape));
  return TensorAccess::over(dtype, std::move(shape), ArrayAccess::session(device)->host().allocate(nullptr, bytes));
}

Array copy_of(const Value& value, const Device& device) {
  if (value.is_nothing()) {
    invalid("an array needs a tensor or a sequence to copy, and was given nothing");
  }
  if (value.is_map() || value.is_map_sequence()) {
    unsupported("an array cannot hold {}", kind_of(value));
  }
  if (value.is_sequence()) {
    return array_of(value.sequence(), device);
  }
  const Tensor tensor = canonical_bools(value.tensor());
  if (tensor.dtype() == DType::string || TensorAccess::storage(tensor)->place != nullptr) {
    return array_of(tensor.clone(), device);
  }
  const Tensor copy = host_tensor(tensor.dtype(), tensor.shape(), device);
  std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  return array_of(copy, device);
}

ConstantPtr scalar_of(DType dtype, double number) {
  if (!is_integer(dtype) && dtype != DType::boolean) {
    return Constant::from_doubles(dtype, {}, {&number, 1});
  }
  constexpr double past_int64 = 0x1p63;
  const bool is_whole = std::trunc(number) == number && number >= -past_int64 && number < past_int64;
  const auto whole = is_whole ? static_cast<std::int64_t>(number) : 0;
  ConstantPtr constant = Constant::from_integers(dtype, {}, {&whole, 1});
  if (!is_whole || constant->doubles().front() != number) {
    invalid("{} cannot hold the number {}", dtype, number);
  }
  return constant;
}

/// Waits for its device, so that polling ends.
class AwaitTask final : public EagerTask {
 public:
  explicit AwaitTask(Lane& lane) : lane_(lane) {}

 private:
  void perform() override { lane_.finish(); }

  Lane& lane_;
};

bool is_cell_ready(Session& session, Cell& cell) {
  if (!session.engine().is_readable(cell.variable)) {
    return false;
  }
  SyncEpochs pending;
  Uses uses;
  uses.add(cell.variable, Access::read);
  session.engine().try_here(uses, [&] {
    std::ranges::copy_if(cell.epochs, std::back_inserter(pending), [](const auto& each) { return !each->is_over; });
  });
  std::erase_if(pending, [](const auto& epoch) { return epoch->lane.is_inherited(); });
  for (const std::shared_ptr<SyncEpoch>& epoch : pending) {
    if (!epoch->is_awaited.exchange(true)) {
      session.engine().push(std::make_unique<AwaitTask>(epoch->lane), epoch->lane.queue());
    }
  }
  return pending.empty();
}

}  // namespace

ArrayState& ArrayAccess::state(const Array& array) {
  if (!array) {
    invalid(
        "there is no array: it was default-constructed, or is a skipped output, or a gradient that no pass reached");
  }
  return *array.state_;
}

ArrayState& materialised(const Array& array) {
  ArrayState& state = ArrayAccess::state(array);
  if (state.is_deferred) {
    materialise(array);
  }
  return state;
}

Array constant_array(const ConstantPtr& elements, const Device& device) {
  return array_of(TensorAccess::of(elements), device, elements);
}

ConstantPtr known_elements(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  if (state.is_deferred || state.storage != StorageKind::dense) {
    return nullptr;
  }
  Cell& cell = *state.cell;
  if (const ConstantPtr* known = cell.known_elements()) {
    return *known;
  }
  ConstantPtr elements;
  if (cell.place == nullptr && cell.type->is_tensor() && cell.is_sized &&
      checked_count(cell.shape()) <= most_carried_elements) {
    Uses uses;
    uses.add(cell.variable, Access::read);
    state.session->engine().try_here(uses, [&] {
      if (cell.storage->layout == nullptr) {
        elements = Constant::copy_of(state.dtype, cell.shape(), cell.value().tensor().data());
      }
    });
  }
  return elements;
}

Array::Array(const Value& value, const Device& device) : Array(copy_of(value, device)) {}

Array Array::borrow(const Tensor& tensor, const Runtime& runtime) {
  if (!tensor.is_on_host()) {
    return borrow_on_device(tensor, runtime);
  }
  if (tensor.data() == nullptr || tensor.dtype() == DType::string) {
    invalid("only a tensor of numbers or bools can be borrowed, not {}", tensor.type_name());
  }
  Array array = array_of(tensor, ArrayAccess::device(Session::of(runtime), nullptr));
  array.state_->cell->is_shared = true;
  return array;
}

Array Array::full(DType dtype, std::vector<std::int64_t> shape, double value, const Device& device) {
  if (value == 0 && !std::signbit(value)) {
    return array_of(Tensor(dtype, std::move(shape)), device);
  }
  const ConstantPtr element = scalar_of(dtype, value);
  const Tensor tensor = host_tensor(dtype, std::move(shape), device);
  auto* bytes = static_cast<std::byte*>(tensor.data());
  const std::size_t size = tensor.byte_size();
  std::memcpy(bytes, element->data(), std::min(size, element->byte_size()));
  for (std::size_t filled = element->byte_size(); filled < size; filled *= 2) {
    std::memcpy(bytes + filled, bytes, std::min(filled, size - filled));
  }
  return array_of(tensor, device);
}

Array scalar_like(const Array& like, double number) {
  return constant_array(scalar_of(like.dtype(), number), like.device());
}

DType Array::dtype() const { return ArrayAccess::state(*this).dtype; }

StorageKind Array::storage() const { return ArrayAccess::state(*this).storage; }

Device Array::device() const {
  const ArrayState& state = ArrayAccess::state(*this);
  return ArrayAccess::device(state.session, state.place);
}

const std::vector<std::int64_t>& Array::shape() const {
  const ArrayState& state = ArrayAccess::state(*this);
  if (state.is_deferred) {
    return deferred_shape(*this);
  }
  if (state.storage != StorageKind::dense) {
    return sparse_shape(state);
  }
  Cell& cell = *state.cell;
  if (cell.type->is_sequence) {
    invalid("the array is {}, which has no one shape", cell.type->name);
  }
  if (!cell.is_sized) {
    state.session->visit(cell, Access::read, [] {});
  }
  return cell.type->is_tensor() ? cell.shape() : cell.whole.tensor().shape();
}

bool Array::is_sequence() const {
  const ArrayState& state = ArrayAccess::state(*this);
  return state.is_deferred ? deferred_is_sequence(*this)
                           : state.storage == StorageKind::dense && state.cell->type->is_sequence;
}

std::string Array::type_name() const {
  const ArrayState& state = ArrayAccess::state(*this);
  if (state.is_deferred) {
    return deferred_type_name(*this);
  }
  const bool is_sized = state.storage != StorageKind::dense || state.cell->is_sized;
  return is_sized ? tensor_type_name(state.dtype, shape()) : state.cell->type->name;
}

bool Array::is_ready() const {
  const ArrayState& state = ArrayAccess::state(*this);
  if (state.is_deferred) {
    return false;
  }
  return state.storage != StorageKind::dense ? std::ranges::all_of(sparse_parts(state), &Array::is_ready)
                                             : is_cell_ready(*state.session, *state.cell);
}

void Array::wait() const {
  const ArrayState& state = materialised(*this);
  if (state.storage != StorageKind::dense) {
    std::ranges::for_each(sparse_parts(state), &Array::wait);
    return;
  }
  state.session->visit(*state.cell, Access::read, [&] { await_device(*state.session, state.cell); });
}

Value Array::value() const {
  const ArrayState& state = materialised(*this);
  if (state.storage != StorageKind::dense) {
    return densify(*this).value();
  }
  Value copy;
  state.session->visit(*state.cell, Access::read, [&] { copy = downloaded(*state.session, state.cell); });
  return copy;
}

Tensor Array::read() const { return value().tensor(); }

Tensor Array::view() const {
  const ArrayState& state = materialised(*this);
  if (state.storage != StorageKind::dense || state.place != nullptr || !state.cell->type->is_tensor() ||
      state.dtype == DType::string) {
    invalid(
        "only a dense array of numbers or bools on the host can be viewed, and this is {}{} on {}; read() copies it",
        state.storage != StorageKind::dense ? "sparse " : "", type_name(), name_of(state.place));
  }
  Cell& cell = *state.cell;
  Tensor tensor;
  wait();
  state.session->visit(cell, Access::update, [&] {
    state.session->host().run({}, [&](Workspace& workspace) { cell.own(workspace); });
    cell.is_shared = true;
    tensor = TensorAccess::over(state.dtype, cell.shape(), cell.storage);
  });
  return tensor;
}

}  // namespace tenon
