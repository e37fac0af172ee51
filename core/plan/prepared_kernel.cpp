#include "core/plan/prepared_kernel.hpp"

#include <algorithm>

#include "core/loader/abi_tables.hpp"
#include "core/loader/supervisor.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon {
namespace {

void write_capacity(kit::Tensor tensor, Capacity capacity, std::int64_t* sizes) {
  std::ranges::copy(tensor.shape(), sizes);
  if (capacity) {
    sizes[capacity.axis] = capacity.size;
  }
}

/// Packed elements have no address of their own, and strings point into text that ends with the call.
bool can_share_memory(kit::Tensor present, kit::Tensor past, std::int64_t axis) {
  bool fits = present.is_sized() && present.count() > 0 && present.rank() == past.rank() &&
              present.dtype() == past.dtype() && present.dtype() != DType::string && bits_of(present.dtype()) % 8 == 0;
  for (std::int64_t other = 0; fits && other < present.rank(); ++other) {
    fits = other == axis ? present.size(other) >= past.size(other) : present.size(other) == past.size(other);
  }
  return fits;
}

/// Whether they differ in nothing but the size of a capacity.
bool are_alike(const PreparedKernel::Output& left, const PreparedKernel::Output& right) {
  return left.layout == right.layout && left.past == right.past && left.capacity.axis == right.capacity.axis &&
         static_cast<bool>(left.capacity) == static_cast<bool>(right.capacity);
}

template <typename Slot>
void call_kernel(const Backend& backend, const Node& node, const Slot& slot) {
  const KernelScope scope(node);
  try {
    call_plugin(slot);
  } catch (const Error& fault) {
    if (fault.status() == Status::failed) {
      note_kernel_failure(backend, fault.what());
    }
    throw;
  }
}

}  // namespace

CreatedKernel::CreatedKernel(Candidate choice, const Node& node, const TypeSource& types, const Host& host)
    : choice_(choice), views_(&host), state_(choice.kernel->table.user) {
  backend().require_usable();
  const tenon_kernel& table = kernel().table;
  if (table.create != nullptr) {
    const tenon_node* view = views_.node(node, types);
    state_ = nullptr;
    call_kernel(backend(), node,
                [&](tenon_error* error) { return table.create(table.user, kernel().instance, view, &state_, error); });
  }
}

CreatedKernel::~CreatedKernel() {
  if (kernel().table.create != nullptr && kernel().table.destroy != nullptr && !backend().is_inherited()) {
    kernel().table.destroy(state_);
  }
}

struct PreparedKernel::Slots {
  static Input* input_at(tenon_preparation* preparation, std::uint64_t input) {
    PreparedKernel& self = of(preparation);
    if (input < self.inputs_.size()) {
      return &self.inputs_[input];
    }
    self.misuse_ = "it names an input that the node does not have";
    return nullptr;
  }

  static bool has_output(tenon_preparation* preparation, std::uint64_t output) {
    PreparedKernel& self = of(preparation);
    if (output >= self.outputs_.size()) {
      self.misuse_ = "it names an output that the node does not have";
    }
    return output < self.outputs_.size();
  }

  static bool is_sound(tenon_preparation* preparation, const tenon_layout* layout) {
    const bool is_whole =
        layout == nullptr || (layout->size >= offsetof(tenon_layout, convert) + sizeof layout->convert &&
                              layout->name != nullptr && layout->byte_size != nullptr && layout->convert != nullptr);
    if (!is_whole) {
      of(preparation).misuse_ = "it names a layout whose table is short or has a null slot";
    }
    return is_whole;
  }

  static void request_scratch(tenon_preparation* preparation, std::uint64_t bytes) {
    of(preparation).scratch_bytes_ = std::max<std::size_t>(of(preparation).scratch_bytes_, bytes);
  }

  static void allow_in_place(tenon_preparation* preparation, std::uint64_t output, std::uint64_t input) {
    auto& pairs = of(preparation).in_place_;
    // Room was reserved, so that this cannot throw. Dropping a permission is always safe.
    if (has_output(preparation, output) && input_at(preparation, input) != nullptr && pairs.size() < pairs.capacity()) {
      pairs.emplace_back(output, input);
    }
  }

  static void skip_input(tenon_preparation* preparation, std::uint64_t input) {
    // Skipping an optional input that the node leaves out does no harm.
    if (input < of(preparation).inputs_.size()) {
      of(preparation).inputs_[input].is_skipped = true;
    }
  }

  static void describe(tenon_preparation* preparation, const char* text) {
    try {
      of(preparation).description_ = text != nullptr ? text : "";
    } catch (const std::bad_alloc&) {
      of(preparation).description_.clear();
    }
  }

  static const tenon_layout* arriving(tenon_preparation* preparation, std::uint64_t input) {
    const std::vector<Offer::Input>& inputs = of(preparation).offer_.inputs;
    return input < inputs.size() ? inputs[input].layout : nullptr;
  }

  static void want(tenon_preparation* preparation, std::uint64_t input, const tenon_layout* layout) {
    if (Input* request = input_at(preparation, input); request != nullptr && is_sound(preparation, layout)) {
      request->wanted = layout;
    }
  }

  static void make(tenon_preparation* preparation, std::uint64_t output, const tenon_layout* layout) {
    if (has_output(preparation, output) && is_sound(preparation, layout)) {
      of(preparation).outputs_[output].layout = layout;
    }
  }

  static constexpr tenon_preparation_api requests{sizeof(tenon_preparation_api), request_scratch, allow_in_place,
                                                  skip_input, describe};
  static constexpr tenon_layouts_api layouts{sizeof(tenon_layouts_api), arriving, want, make};
};

const tenon_layouts_api& layouts_extension() { return PreparedKernel::Slots::layouts; }

void PreparedKernel::accept_capacity(tenon_preparation* preparation, std::uint64_t input, std::int64_t* capacity) {
  PreparedKernel& self = of(preparation);
  if (input >= self.inputs_.size() || self.node->inputs[input] == nullptr) {
    self.misuse_ = "it names an input that the node does not have";
    return;
  }
  self.inputs_[input].accepts_capacity = true;
  write_capacity(kit::Tensor(self.node->inputs[input]), self.offer_.inputs[input].capacity, capacity);
}

void PreparedKernel::extend(tenon_preparation* preparation, std::uint64_t output, std::uint64_t input,
                            std::int64_t axis, std::int64_t* capacity) {
  PreparedKernel& self = of(preparation);
  const kit::Tensor present(output < self.outputs_.size() ? self.node->outputs[output] : nullptr);
  if (!present || axis < 0 || axis >= present.rank()) {
    self.misuse_ = "it extends an output that the node does not have, or along an axis that it lacks";
    return;
  }
  Output& request = self.outputs_[output];
  request.capacity = {};
  if (input < self.inputs_.size() && self.inputs_[input].accepts_capacity) {
    request.past = input;
    const kit::Tensor past(self.node->inputs[input]);
    const Offer::Input& offered = self.offer_.inputs[input];
    const bool is_carried_on = output < 64 && ((self.offer_.state_outputs >> output) & 1U) != 0;
    if (offered.is_state && is_carried_on && can_share_memory(present, past, axis)) {
      request.capacity = capacity_to_extend(offered.capacity, past.size(axis), present.dtype(), present.shape(),
                                            static_cast<std::size_t>(axis));
    }
  } else {
    self.misuse_ = "it extends an input whose capacity it has not accepted";
  }
  write_capacity(present, request.capacity, capacity);
}

void PreparedKernel::check_capacities() {
  if (std::ranges::any_of(inputs_, [](const Input& input) { return input.accepts_capacity && input.wanted; }) ||
      std::ranges::any_of(outputs_, [](const Output& output) { return output.past && output.layout; })) {
    misuse_ = "it names a private layout for an operand that may have spare capacity";
  }
}

bool PreparedKernel::has_same_requests(const PreparedKernel& other) const {
  return &created_ == &other.created_ && inputs_ == other.inputs_ && in_place_ == other.in_place_ &&
         (scratch_bytes_ > 0) == (other.scratch_bytes_ > 0) && std::ranges::equal(outputs_, other.outputs_, are_alike);
}

bool PreparedKernel::prepare_again(Offer offer, const std::function<void()>& change_views) {
  release();
  change_views();
  offer_ = std::move(offer);
  const std::vector<Input> inputs = std::exchange(inputs_, std::vector<Input>(inputs_.size()));
  const std::vector<Output> outputs = std::exchange(outputs_, std::vector<Output>(outputs_.size()));
  const auto in_place = std::exchange(in_place_, {});
  const bool had_scratch = std::exchange(scratch_bytes_, 0) > 0;
  prepare();
  return inputs_ == inputs && in_place_ == in_place && (scratch_bytes_ > 0) == had_scratch &&
         std::ranges::equal(outputs_, outputs, are_alike);
}

PreparedKernel::PreparedKernel(const CreatedKernel& created, const Node& prepared_node,
                               const TypeSource& concrete_types, const Host& host, Offer offer)
    : tenon_preparation{sizeof(tenon_preparation), &Slots::requests, nullptr, created.kernel().instance,
                        created.backend().device},
      created_(created),
      views_(&host),
      offer_(std::move(offer)),
      bindings_(concrete_types.bindings()),
      inputs_(offer_.inputs.size()),
      outputs_(prepared_node.outputs.size()) {
  node = views_.node(prepared_node, concrete_types);
  prepare();
}

PreparedKernel::~PreparedKernel() { release(); }

void PreparedKernel::prepare() {
  created_.backend().require_usable();
  const tenon_kernel& table = created_.kernel().table;
  if (table.prepare == nullptr) {
    return;
  }
  in_place_.reserve(inputs_.size() + outputs_.size());
  prepared_ = nullptr;
  description_.clear();
  call_kernel(created_.backend(), NodeView::of(node).node(),
              [&](tenon_error* error) { return table.prepare(created_.state(), this, &prepared_, error); });
  needs_release_ = table.release != nullptr;
  check_capacities();
  if (misuse_ != nullptr) {
    release();
    failed("the kernel's prepare step is at fault: {}", misuse_);
  }
}

void PreparedKernel::release() {
  if (std::exchange(needs_release_, false) && !created_.backend().is_inherited()) {
    created_.kernel().table.release(prepared_);
  }
}

}  // namespace tenon
