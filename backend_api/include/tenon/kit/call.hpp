// What a kernel is given when it is prepared and when it runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tenon/abi/kernel.h"
#include "tenon/abi/layouts.h"
#include "tenon/abi/strings.h"
#include "tenon/kit/node.hpp"

namespace tenon::kit {

class Call;

/// A step that follows a kernel's `run`. See `Preparation::after_each_run`.
using AfterRun = void (*)(const Call&);

/// A node with concrete sizes, and the requests that a kernel can make for them. See abi/kernel.h.
class Preparation : public Node {
 public:
  Preparation(tenon_preparation* preparation, tenon_error* error, AfterRun* after_run)
      : Node(preparation->node), preparation_(preparation), error_(error), after_run_(after_run) {}

  /// The backend's own number for the device; 0 on the host.
  std::uint32_t device() const { return preparation_->device; }
  /// The plugin's started Backend, or null.
  void* backend() const { return preparation_->backend; }

  void request_scratch(std::size_t bytes) const { preparation_->api->request_scratch(preparation_, bytes); }
  void allow_in_place(std::size_t result, std::size_t operand) const {
    preparation_->api->allow_in_place(preparation_, result, operand);
  }
  void skip_input(std::size_t operand) const { preparation_->api->skip_input(preparation_, operand); }
  /// For inputs such as `axes`, which the host has resolved into attributes or into the output's shape.
  void skip_inputs_from(std::size_t first) const {
    for (std::size_t operand = first; operand < input_count(); ++operand) {
      if (input(operand)) {
        skip_input(operand);
      }
    }
  }
  /// Names the implementation that was chosen, for plans and profiles. A host of ABI 1.0 shows none.
  void describe(const char* text) const {
    if (preparation_->api->size > offsetof(tenon_preparation_api, describe)) {
      preparation_->api->describe(preparation_, text);
    }
  }
  /// Has `step` called after each run of what is being prepared, in place of any step that was named before. Code that
  /// many kernels share can so keep a promise about their outputs, such as one that a layout makes.
  void after_each_run(AfterRun step) const { *after_run_ = step; }

  /// Layouts: null is dense. See abi/layouts.h.
  const tenon_layout* arriving_layout(std::size_t operand) const { return layouts().arriving(preparation_, operand); }
  void want_layout(std::size_t operand, const tenon_layout* layout) const {
    layouts().want(preparation_, operand, layout);
  }
  void make_layout(std::size_t result, const tenon_layout* layout) const {
    layouts().make(preparation_, result, layout);
  }

  tenon_preparation* raw_preparation() const { return preparation_; }
  tenon_error* raw_error() const { return error_; }

 private:
  const tenon_layouts_api& layouts() const {
    return host().extension<tenon_layouts_api>(TENON_LAYOUTS_EXTENSION, TENON_LAYOUTS_VERSION);
  }

  tenon_preparation* preparation_;
  tenon_error* error_;
  AfterRun* after_run_;
};

/// One run of a kernel: operands with memory, and the host's services.
class Call {
 public:
  Call(const tenon_call* call, tenon_error* error) : call_(call), error_(error) {}

  /// Gives the attributes and the resolved facts.
  Node node() const { return Node(call_->node); }
  Host host() const { return Host(call_->node->host); }

  std::size_t input_count() const { return call_->node->input_count; }
  std::size_t output_count() const { return call_->node->output_count; }
  /// An operand that is omitted, or past the end, tests as false.
  Tensor input(std::size_t index) const { return Tensor(index < input_count() ? call_->inputs[index] : nullptr); }
  Tensor output(std::size_t index = 0) const {
    return Tensor(index < output_count() ? call_->outputs[index] : nullptr);
  }

  /// Gives shape and memory to an output that the operator's rule could not size.
  Tensor size_output(std::size_t index, Sizes shape) const {
    const auto rank = static_cast<std::int64_t>(shape.size());
    check(call_->api->size_output(call_, index, rank, shape.data(), error_), error_);
    return output(index);
  }

  /// The host memory that `prepare` requested.
  template <typename T = std::byte>
  T* scratch() const {
    return call_->scratch != nullptr ? static_cast<T*>(call_->scratch->data) : nullptr;
  }

  /// Values that start as zeros and that this node keeps between the calls of one Context.
  template <typename T>
  T* context_state(std::size_t count = 1) const {
    void* memory = nullptr;
    check(call_->api->context_state(call_, count * sizeof(T), &memory, error_), error_);
    return static_cast<T*>(memory);
  }

  /// A new key for a counter-based generator, in an operator that is defined as random.
  std::uint64_t random_key() const {
    std::uint64_t key = 0;
    check(call_->api->random_key(call_, &key, error_), error_);
    return key;
  }

  /// Copies text to the host, and gives the element to put in a string tensor.
  tenon_string store(std::string_view text) const {
    const auto& strings = host().extension<tenon_strings_api>(TENON_STRINGS_EXTENSION, TENON_STRINGS_VERSION);
    tenon_string stored{};
    check(strings.store(call_, {text.data(), text.size()}, &stored, error_), error_);
    return stored;
  }

  std::uint32_t device() const { return call_->device; }
  /// The device's native stream.
  template <typename Stream>
  Stream* stream() const {
    return static_cast<Stream*>(call_->stream);
  }

  const tenon_call* raw() const { return call_; }

 private:
  const tenon_call* call_;
  tenon_error* error_;
};

}  // namespace tenon::kit
