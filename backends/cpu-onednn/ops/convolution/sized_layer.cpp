// Passes operands through scratch memory on their way to and from a method.
#include "ops/convolution/sized_layer.hpp"

#include <algorithm>
#include <utility>

namespace tenon::cpu::convolution {

SizedLayer::SizedLayer(const Layer& layer, Problem problem)
    : problem_(std::move(problem)),
      method_(layer.choose_method(problem_)),
      weights_(layer.is_constant() ? layer.weights(*method_) : LayerWeights()) {
  const auto floats_unless_written = [&](DType dtype) { return method_->writes(dtype) ? 0 : problem_.output_count(); };
  if (const DType wanted = method_->input_type(); wanted != problem_.input_type) {
    input_ = scratch_.add<std::byte>(static_cast<std::int64_t>(byte_size(wanted, problem_.input_count())));
  }
  addend_ = scratch_.add(floats_unless_written(problem_.addend_type.value_or(DType::float32)));
  output_ = scratch_.add(floats_unless_written(problem_.output_type));
  method_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(method_->scratch_bytes()));
}

void SizedLayer::run(kit::Host host, Operands operands) const {
  std::byte* const scratch = std::exchange(operands.scratch, method_scratch_.in(operands.scratch));
  const std::int64_t count = problem_.output_count();
  if (const DType wanted = method_->input_type(); wanted != operands.input.dtype) {
    const Target converted(input_.in(scratch), wanted, operands.input.quantization);
    copy_values(host, operands.input, converted, problem_.input_count());
    operands.input = converted.readable();
  }
  if (operands.addend && !method_->writes(operands.addend.dtype)) {
    copy_values(host, operands.addend, addend_.in(scratch), count);
    operands.addend = addend_.in(scratch);
  }
  if (method_->writes(operands.output.dtype)) {
    method_->run(host, operands);
    return;
  }
  float* const results = output_.in(scratch);
  const Target output = std::exchange(operands.output, results);
  method_->run(host, operands);
  if (output.dtype == DType::int32) {
    std::transform(results, results + count, reinterpret_cast<std::int32_t*>(output.data),
                   [](float sum) { return static_cast<std::int32_t>(sum); });
  } else {
    copy_values(host, results, output, count);
  }
}

}  // namespace tenon::cpu::convolution
