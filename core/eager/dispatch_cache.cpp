#include "core/eager/dispatch_cache.hpp"

#include <algorithm>

#include "core/eager/dispatch.hpp"
#include "core/eager/locks.hpp"
#include "core/eager/session.hpp"

namespace tenon {
namespace {

constexpr std::size_t generation_size = 1024;
/// A larger input that a rule reads stays an input, and leaves the result's shape to the run.
constexpr std::int64_t most_elements_read = 1024;
/// A call with a larger attribute is compiled each time.
constexpr std::size_t largest_key = std::size_t{64} << 10U;

/// Every part has its length in front, so that no two calls spell the same key.
class Key {
 public:
  std::string_view text() const { return {reinterpret_cast<const char*>(words_.data()), words_.size() * word}; }

  void add(std::int64_t number) { words_.push_back(number); }
  void add_address(const void* address) { add(reinterpret_cast<std::intptr_t>(address)); }
  void add(const Integers& numbers) {
    add(std::ssize(numbers));
    words_.append(numbers.data(), numbers.data() + numbers.size());
  }
  void add_bytes(const void* bytes, std::size_t count) {
    add(static_cast<std::int64_t>(count));
    const std::size_t kept = std::min(count, largest_key);
    const std::size_t start = words_.size();
    words_.resize(start + kept / word + 1);
    words_[words_.size() - 1] = 0;
    std::copy_n(static_cast<const char*>(bytes), kept, reinterpret_cast<char*>(words_.data() + start));
  }
  void add(const std::string& name) { add_bytes(name.data(), name.size()); }

  void add(const ConstantPtr& constant) {
    add(static_cast<std::int64_t>(constant->dtype()));
    add(constant->shape());
    if (constant->dtype() != DType::string) {
      add_bytes(constant->unaligned_data(), constant->byte_size());
      return;
    }
    for (const tenon_string& element :
         std::span(static_cast<const tenon_string*>(constant->data()), constant->count())) {
      add_bytes(element.data, element.length);
    }
  }

  void add(const Attribute& attribute) {
    add(attribute.kind());
    if (const auto* integers = attribute.values<std::int64_t>()) {
      add(*integers);
    } else if (const auto* floats = attribute.values<float>()) {
      add_bytes(floats->data(), floats->size() * sizeof(float));
    } else if (const auto* texts = attribute.values<std::string>()) {
      add_each(*texts);
    } else {
      add_each(*attribute.values<ConstantPtr>());
    }
  }

 private:
  static constexpr std::size_t word = sizeof(std::int64_t);

  template <typename T>
  void add_each(const std::vector<T>& items) {
    add(std::ssize(items));
    for (const T& item : items) {
      add(item);
    }
  }

  fmt::basic_memory_buffer<std::int64_t, 64> words_;
};

bool is_read_by_rule(const Call& call, std::size_t position) {
  const Operand* operand = call.definition.signature.input(position);
  return operand != nullptr && operand->is_read_by_rule && !operand->is_mutated;
}

ConstantPtr elements_for_rule(const Array& input) {
  const Cell& cell = *ArrayAccess::state(input).cell;
  if (!cell.type->is_tensor() || checked_count(input.shape()) > most_elements_read) {
    return nullptr;
  }
  if (ConstantPtr known = known_elements(input)) {
    return known;
  }
  const Tensor tensor = input.read();
  return Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
}

/// Arithmetic on sizes is left to the rules, since a device would have to be waited for to read its result.
bool is_size_arithmetic(const Call& call) {
  return call.place != nullptr && call.definition.is_pure() && std::ranges::all_of(call.inputs, [](const Array& input) {
           const Cell* cell = input ? ArrayAccess::state(input).cell.get() : nullptr;
           return cell == nullptr ||
                  (cell->type->dtype == DType::int64 && cell->known && !cell->is_written && cell->shape().size() <= 1);
         });
}

/// Empty if there are none.
std::vector<ConstantPtr> constants_for(const Call& call) {
  std::vector<ConstantPtr> constants;
  const bool wants_all = is_size_arithmetic(call);
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    const Array& input = call.inputs[position];
    if (!input || !(wants_all || is_read_by_rule(call, position))) {
      continue;
    }
    constants.resize(call.inputs.size());
    constants[position] = elements_for_rule(input);
    if (const Place place = ArrayAccess::state(input).place; !constants[position] && place != call.place) {
      invalid("operator {}: input {} is on {}, but the call runs on {}", call.definition.name, position, name_of(place),
              name_of(call.place));
    }
  }
  return constants;
}

void write_key(Key& key, const Call& call, std::span<const ConstantPtr> constants) {
  enum Tag : std::int64_t { omitted = -1, constant = -2, attribute = -3, whole = -4, outputs = -5 };
  key.add_address(&call.definition);
  key.add_address(call.place);
  key.add(call.opset);
  for (const auto& [name, value] : call.attributes) {
    key.add(attribute);
    key.add(name);
    key.add(value);
  }
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    const Array& input = call.inputs[position];
    if (!input) {
      key.add(omitted);
    } else if (!constants.empty() && constants[position]) {
      key.add(constant);
      key.add(constants[position]);
    } else if (const Cell& cell = *ArrayAccess::shared_state(input)->cell; cell.type->is_tensor()) {
      key.add(static_cast<std::int64_t>(cell.type->dtype));
      key.add(cell.is_sized ? cell.shape() : input.shape());
    } else {
      key.add(whole);
      key.add(Integers{static_cast<std::int64_t>(cell.type->dtype), cell.type->is_sequence, cell.type->is_optional});
    }
  }
  key.add(outputs);
  for (const Output& output : call.outputs) {
    key.add(output.mode == Write::skip ? 0 : 1);
  }
}

}  // namespace

std::shared_ptr<const Dispatch> DispatchCache::find(const Call& call) {
  const std::vector<ConstantPtr> constants = constants_for(call);
  Key key;
  write_key(key, call, constants);
  const bool is_kept = key.text().size() < largest_key;
  std::shared_ptr<const Dispatch> dispatch = is_kept ? look_up(key.text()) : nullptr;
  if (!dispatch) {
    call.session->shielded([&] { dispatch = std::make_shared<Dispatch>(compile_call(call, constants)); });
    warn_of_fallback(call, *dispatch);
    if (is_kept) {
      insert(key.text(), dispatch);
    }
  }
  return dispatch;
}

std::shared_ptr<const Dispatch> DispatchCache::look_up(std::string_view key) {
  const std::scoped_lock lock(dispatch_mutex());
  if (const auto young = young_.find(key); young != young_.end()) {
    return young->second;
  }
  const auto old = old_.find(key);
  return old != old_.end() ? young_.insert(old_.extract(old)).position->second : nullptr;
}

void DispatchCache::insert(std::string_view key, const std::shared_ptr<const Dispatch>& dispatch) {
  Generation dropped;
  const std::scoped_lock lock(dispatch_mutex());
  if (young_.size() >= generation_size) {
    dropped = std::exchange(old_, std::exchange(young_, {}));
  }
  young_.emplace(key, dispatch);
}

void DispatchCache::clear() {
  std::array<Generation, 2> dropped;
  const std::scoped_lock lock(dispatch_mutex());
  dropped = {std::exchange(young_, {}), std::exchange(old_, {})};
}

void DispatchCache::warn_of_fallback(const Call& call, const Dispatch& dispatch) {
  std::unique_lock lock(dispatch_mutex());
  if (!dispatch.fallback.empty() && warned_.emplace(&call.definition, call.place).second) {
    lock.unlock();
    call.session->platform()->host.write_log(
        LogLevel::warning, fmt::format("{} on {} is copied to the host and runs on {}", call.definition.name,
                                       name_of(call.place), dispatch.fallback));
  }
}

}  // namespace tenon
