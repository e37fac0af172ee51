// GEMM on one thread, in float32, bfloat16 or int8: the micro-kernels under every matmul, convolution and attention.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/arithmetic.hpp"
#include "int8/values.hpp"

namespace tenon::cpu {

/// The rows that a tile holds in registers.
inline constexpr std::int64_t tile_rows = 6;

/// The int8 micro-kernels take the depth in groups of this many, whose dot product fills one lane.
inline constexpr std::int64_t dot_bytes = 4;

/// The ways to take that dot product, from the fastest to the slowest.
enum class Dot : std::uint8_t {
  vnni,
  saturating,  ///< It adds each two of its terms in 16 bits, as x86 does without VNNI.
  widening,    ///< It multiplies the even bytes and then the odd ones as int16.
};

/// Depends on the processor, and on nothing else: one packing serves every number of rows.
struct GemmFormat {
  std::int64_t lanes;        ///< Of a vector of floats.
  std::int64_t panel_width;  ///< The columns that are packed together.
  std::int64_t tile_width;   ///< The columns that a tile holds in registers: one panel or two.
  Dot fastest_dot;
  bool has_bfloat16;  ///< Whether a Gemm may multiply in bfloat16.
};

GemmFormat gemm_format();

struct Clamp {
  float lowest;
  float highest;
};

/// The rows of a convolution's left operand, each of which lies in one piece for each tap of the kernel. XNNPACK
/// calls this an indirection buffer.
struct Indirection {
  const std::byte* const* table = nullptr;  ///< The addresses of the pieces, as [taps][`stride`].
  std::int64_t stride = 0;
  std::int64_t taps = 1;
  std::int64_t offset = 0;  ///< In bytes, from each address to its piece.
  /// An address whose elements are all zero, if there is one. A tile skips a tap for which all its rows have it.
  const std::byte* zeros = nullptr;
};

/// result = clamp(scale * left x right + bias + addend), for a right operand that is given separately.
/// Strides count elements.
struct Gemm {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;  ///< Of each tap.
  /// Float32, or uint8 whose zero point is taken off, and whose rows are read in whole groups of `dot_bytes`, or
  /// bfloat16 of an even depth.
  Source left;
  std::int64_t left_stride = 0;
  /// Float32, or for a uint8 `left` the plain sums as int32, or for a bfloat16 `left` bfloat16.
  Target result;
  std::int64_t result_stride = 0;
  float scale = 1;
  const float* bias = nullptr;  ///< One for each column, or null.
  /// Null, or laid out like the result, which it may be. Float32, or for a bfloat16 `left` bfloat16.
  Source addend = {};
  std::optional<Clamp> clamp = std::nullopt;
  Indirection indirection = {};  ///< With a table, `left` gives only the type and the zero point.
  /// If the right operand stays in the cache, each tile of rows meets all its panels, and results leave in order.
  /// Otherwise each panel is used up while the next is fetched.
  bool is_right_cached = false;

  Gemm row_range(std::int64_t first, std::int64_t count) const {
    Gemm part = *this;
    part.rows = count;
    part.left = left + first * left_stride;
    part.indirection.table = advanced(indirection.table, first);
    part.result = result + first * result_stride;
    part.addend = addend + first * result_stride;
    return part;
  }

  Gemm column_range(std::int64_t first, std::int64_t count) const {
    Gemm part = *this;
    part.columns = count;
    part.result = result + first;
    part.bias = advanced(bias, first);
    part.addend = addend + first;
    return part;
  }

  /// For a float32 result and no table. Each range after the first adds to what those before it wrote.
  Gemm depth_range(std::int64_t first, std::int64_t count) const {
    Gemm part = *this;
    part.depth = count;
    part.left = left + first;
    part.bias = first > 0 ? nullptr : bias;
    part.addend = first > 0 ? result.readable() : addend;
    part.clamp = first + count < depth ? std::nullopt : clamp;
    return part;
  }
};

inline constexpr std::size_t widest_panel = 32;

/// What the int8 micro-kernels need beside the weights of one panel. Each array has an entry for each column.
struct Int8Panel {
  /// Where two neighbouring weights could saturate a dot product, the second is moved to an extra group, which meets
  /// the same inputs. So sums are always exact.
  struct ExtraGroup {
    std::int64_t tap;
    std::int64_t offset;  ///< Of those inputs in the tap's piece.
    std::array<std::int8_t, dot_bytes * widest_panel> weights;
  };

  std::array<float, widest_panel> scales;
  std::array<std::int32_t, widest_panel> zero_points;
  std::array<std::int32_t, widest_panel> sums;  ///< Of the weights, each less its zero point.
  std::vector<ExtraGroup> extra_groups;
};

/// A right operand cut into panels of [depth][columns] floats, of [depth / 2][columns][2] bfloat16, or of
/// [depth / dot_bytes][columns][dot_bytes] int8. Columns are read in whole vectors. A row-major matrix of floats in
/// whole panels can also be read where it lies.
struct Panels {
  const std::byte* data;
  std::int64_t panel_bytes;  ///< From one panel to the next.
  std::int64_t row_bytes;    ///< From one row of a panel to the next.
  const Int8Panel* int8 = nullptr;
  bool has_zero_points = false;
  Dot dot = Dot::widening;
};

/// Multiplies by the columns from `first_column` on, which is the start of a panel.
void multiply_panels(const Gemm& gemm, const Panels& right, std::int64_t first_column = 0);

/// For floats with no clamp, and a right operand that is stored transposed, with no packing. It suits a few rows.
void multiply_transposed(const Gemm& gemm, const float* right, std::int64_t column_stride);

}  // namespace tenon::cpu
