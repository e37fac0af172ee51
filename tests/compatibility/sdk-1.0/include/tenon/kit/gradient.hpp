// The gradient of a plugin's own operator. See abi/gradients.h for the contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "tenon/abi/gradients.h"
#include "tenon/kit/builder.hpp"
#include "tenon/kit/node.hpp"
#include "tenon/kit/registry.hpp"

namespace tenon::kit {

/// One node on the way back. A *seed* is the gradient of one of its outputs.
class Backward {
 public:
  explicit Backward(const tenon_backward* backward) : backward_(backward) {}

  Node node() const { return Node(backward_->node); }
  Tensor input(std::size_t index) const { return node().input(index); }
  Tensor output(std::size_t index = 0) const { return node().output(index); }
  /// It tests as false for an output that is omitted or holds no floats.
  Tensor seed(std::size_t index = 0) const {
    return Tensor(index < node().output_count() ? backward_->seeds[index] : nullptr);
  }

  bool wants(std::size_t index) const { return index < node().input_count() && backward_->wanted[index] != 0; }
  /// Sets the gradient of an input, if it is wanted. One that is never set is zero.
  void give(std::size_t index, Tensor gradient) const {
    if (wants(index)) {
      backward_->gradients[index] = gradient.raw();
    }
  }

 private:
  const tenon_backward* backward_;
};

/// For Registry::add, after the operator's Definition. A host with no gradients has no use for it.
class Gradient {
 public:
  using Function = std::function<void(const Builder&, const Backward&)>;

  Gradient(std::string domain, std::string name, Function function, std::int64_t since_version = 1)
      : domain_(std::move(domain)),
        name_(std::move(name)),
        function_(std::move(function)),
        since_version_(since_version) {}

 private:
  friend class Registry;

  tenon_status offer(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
    const auto* api = static_cast<const tenon_gradients_api*>(
        host->extension(host, TENON_GRADIENTS_EXTENSION, TENON_GRADIENTS_VERSION));
    if (api == nullptr) {
      return TENON_OK;
    }
    const tenon_gradient table{sizeof(tenon_gradient), domain_.c_str(), name_.c_str(), since_version_, this, call};
    return api->add(registry, &table, error);
  }

  static tenon_status call(void* user, const tenon_backward* backward, tenon_error* error) {
    return guard(
        error, [&] { static_cast<const Gradient*>(user)->function_({backward->builder, error}, Backward(backward)); });
  }

  std::string domain_;
  std::string name_;
  Function function_;
  std::int64_t since_version_;
};

}  // namespace tenon::kit
