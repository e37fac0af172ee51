// A thread's floating-point mode belongs to the app, so a plugin must leave it as it was.
#pragma once

#include <fpu_control.h>

#include <cfenv>

#include "core/os/float_mode.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {

/// That of this thread when it was made. The sticky exception flags are left out, since any arithmetic raises them.
class FloatState {
 public:
  FloatState() { _FPU_GETCW(control_word_); }

  void require_unchanged() const {
    const FloatState now;
    if (((now.mode_ ^ mode_) & flush_denormals_bits) != 0) {
      invalid("it changes whether its thread flushes subnormal numbers to zero; linking with -ffast-math can do that");
    }
    if (now.rounding_ != rounding_) {
      invalid("it changes its thread's floating-point rounding mode");
    }
    if (now.mode_ != mode_ || now.control_word_ != control_word_) {
      invalid("it changes its thread's floating-point rounding mode, precision or exception masks");
    }
  }

 private:
  std::uint32_t mode_ = float_mode();
  int rounding_ = std::fegetround();
  /// On x86-64, that of the x87 unit, which `float_mode` leaves out.
  fpu_control_t control_word_ = 0;
};

}  // namespace tenon::cli
