// Plans copies between views of a kernel's inputs and outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/copy_job.hpp"
#include "kernels/strides.hpp"
#include "kernels/transpose_job.hpp"
#include "tenon/kit/cuda.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cuda {

/// The bytes of an element.
inline int width_of(DType dtype) { return bits_of(dtype) / 8; }

/// The most bytes, up to 16, that divide all of these byte counts.
int widest_unit(const Integers& byte_counts);

/// Refuses an output whose elements are not whole bytes that can be copied.
kit::Refusal refuse_unmovable(kit::Node node);

class Copies {
 public:
  /// The two views have the same shape.
  void add(DType dtype, std::size_t input, const kit::StridedView& from, std::size_t output,
           const kit::StridedView& to);
  /// Whether there is just one copy, of one run of bytes, from the start of an input to the start of an output.
  bool is_plain() const;
  bool is_tiled() const { return !transposes_.empty(); }
  void run(const kit::Call& call) const;

 private:
  template <typename Work>
  struct Copy {
    std::size_t input;
    std::size_t output;
    std::int64_t input_offset;
    std::int64_t output_offset;
    Work work;

    /// The call of a layout's converter has no node to count its operands.
    const std::byte* source(const kit::Call& call) const {
      return kit::cuda::address(kit::Tensor(call.raw()->inputs[input])) + input_offset;
    }
    std::byte* target(const kit::Call& call) const {
      return kit::cuda::address(kit::Tensor(call.raw()->outputs[output])) + output_offset;
    }
  };

  std::vector<Copy<Box>> copies_;
  std::vector<Copy<TransposeJob>> transposes_;
};

}  // namespace tenon::cuda
