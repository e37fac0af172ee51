// Makes the nodes that stand in for others, in a decomposition or a rewrite.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenon/abi/definition.h"
#include "tenon/kit/attribute.hpp"
#include "tenon/kit/guard.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon::kit {

/// Each node is validated and inferred as it is added, and a fault is thrown. `Tensor()` omits an input.
class Builder {
 public:
  Builder(tenon_builder* builder, tenon_error* error) : builder_(builder), error_(error) {}

  /// A standard operator is as opset 27 has it, and a plugin's at its highest since-version.
  std::vector<Tensor> node(const char* domain, const char* name, const std::vector<Tensor>& inputs,
                           const std::vector<Attribute>& attributes = {}, std::size_t output_count = 1) const {
    const auto operands = detail::handles(inputs);
    const auto settings = detail::handles(attributes);
    std::vector<const tenon_tensor*> outputs(output_count);
    check(builder_->api->node(builder_, domain, name, operands.size(), operands.data(), settings.size(),
                              settings.data(), outputs.size(), outputs.data(), error_),
          error_);
    return {outputs.begin(), outputs.end()};
  }
  /// A standard operator with one output.
  Tensor op(const char* name, const std::vector<Tensor>& inputs, const std::vector<Attribute>& attributes = {}) const {
    return node("", name, inputs, attributes)[0];
  }

  /// Copies the elements.
  Tensor constant(DType dtype, Sizes shape, const void* elements) const {
    const tenon_tensor* result = nullptr;
    check(builder_->api->constant(builder_, static_cast<tenon_dtype>(dtype), static_cast<std::int64_t>(shape.size()),
                                  shape.data(), elements, &result, error_),
          error_);
    return Tensor(result);
  }
  /// A constant int64 list.
  Tensor integers(const std::vector<std::int64_t>& values) const {
    const auto count = static_cast<std::int64_t>(values.size());
    return constant(DType::int64, {&count, 1}, values.data());
  }
  /// A constant of rank 0, in its own type or cast to another.
  template <typename T>
  Tensor scalar(T value, DType dtype = dtype_of<T>) const {
    return cast(constant(dtype_of<T>, {}, &value), dtype);
  }
  /// The value itself, if it already has the type.
  Tensor cast(Tensor value, DType dtype) const {
    return value.dtype() == dtype ? value : op("Cast", {value}, {{"to", static_cast<tenon_dtype>(dtype)}});
  }

  /// Names the value that takes the place of an old output. An omitted one needs none.
  void replace(Tensor old_output, Tensor value) const {
    if (old_output) {
      check(builder_->api->replace(builder_, old_output.raw(), value.raw(), error_), error_);
    }
  }

  tenon_builder* raw() const { return builder_; }

 private:
  tenon_builder* builder_;
  tenon_error* error_;
};

}  // namespace tenon::kit
