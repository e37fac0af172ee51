// MatMul and Gemm whose right operand is not a constant matrix: batched, broadcast or transposed.
#include <algorithm>
#include <array>
#include <optional>

#include "base/scratch.hpp"
#include "base/strided_copy.hpp"
#include "base/transpose.hpp"
#include "gemm/blocks.hpp"
#include "gemm/packing.hpp"
#include "layouts/channels_last.hpp"
#include "layouts/widened.hpp"
#include "onednn/primitive.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul_choice.hpp"
#include "tenon/kit/append.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

/// Bounds the workspace, and keeps what was packed in cache until it is used.
constexpr std::int64_t deepest_packed_slab = 256;

struct BatchAxis {
  std::int64_t size;
  std::int64_t left_stride;
  std::int64_t right_stride;
};

struct Geometry {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 0;
  bool left_is_transposed = false;
  bool right_is_transposed = false;
  std::vector<BatchAxis> batch;  ///< The innermost comes first.
  std::int64_t matrices = 1;
  std::int64_t right_pitch = columns;  ///< Between its rows, unless it is transposed.
};

Geometry gemm_geometry(kit::Node node) {
  const bool left_is_transposed = node.flag("transA");
  return {node.output().size(0), node.output().size(1), node.input(0).size(left_is_transposed ? 0 : 1),
          left_is_transposed, node.flag("transB")};
}

Geometry matmul_geometry(const kit::Preparation& node, bool takes_gaps) {
  const kit::Tensor left = node.input(0);
  const kit::Tensor right = node.input(1);
  Geometry geometry{left.rank() > 1 ? left.size(-2) : 1, right.rank() > 1 ? right.size(-1) : 1, left.size(-1)};
  // At rank 3, channels last are transposed matrices.
  if (right.rank() == 3 && right.dtype() == DType::float32 && arrives_channels_last(node, 1)) {
    want_channels_last(node, 1);
    geometry.right_is_transposed = true;
  }
  const auto rank = static_cast<std::size_t>(std::max({left.rank(), right.rank(), std::int64_t{2}}));
  const kit::Strides left_strides = kit::broadcast_strides(left.shape(), kit::contiguous_strides(left.shape()), rank);
  // The right operand may be a KV cache.
  const bool takes_capacity =
      takes_gaps && right.rank() > 1 && right.dtype() == DType::float32 && !geometry.right_is_transposed;
  const kit::Strides stored =
      takes_capacity ? kit::accept_capacity(node, 1).strides : kit::contiguous_strides(right.shape());
  geometry.right_pitch = takes_capacity ? stored[stored.size() - 2] : geometry.columns;
  const kit::Strides right_strides = kit::broadcast_strides(right.shape(), stored, rank);
  for (std::size_t axis = rank - 2; axis-- > 0;) {
    const std::int64_t size = node.output().shape()[axis];
    if (geometry.batch.empty() && right_strides[axis] == 0) {
      geometry.rows *= size;  // Matrices that meet the same right operand are one tall matrix.
    } else {
      geometry.batch.push_back({size, left_strides[axis], right_strides[axis]});
      geometry.matrices *= size;
    }
  }
  return geometry;
}

/// What a Gemm has beside its product.
struct GemmTerms {
  explicit GemmTerms(kit::Node node)
      : alpha(node.is("Gemm") ? node.real("alpha") : 1), beta(node.is("Gemm") ? node.real("beta") : 0) {
    if (const kit::Tensor given = node.input(2); given && beta != 0) {
      const kit::Sizes shape = node.output().shape();
      addend.emplace(shape, kit::broadcast_strides(given.shape(), kit::contiguous_strides(given.shape()), 2),
                     kit::contiguous_strides(shape), sizeof(float));
    }
  }

  /// Writes beta times the addend to the output, if there is one.
  void start(const kit::Call& call) const {
    if (addend) {
      addend->run(call.host(), call.input(2).data(), call.output().data());
      for (float& value : call.output().elements<float>()) {
        value *= beta;
      }
    }
  }

  float alpha;
  float beta;
  std::optional<StridedCopy> addend;
};

class PreparedMatMul final : public kit::Prepared {
 public:
  PreparedMatMul(const kit::Preparation& node, Geometry geometry, GemmTerms terms, bool uses_bfloat16)
      : sizes_(std::move(geometry)),
        terms_(std::move(terms)),
        uses_bfloat16_(uses_bfloat16),
        threads_(
            useful_threads(sizes_.matrices, sizes_.rows, sizes_.columns, sizes_.depth, node.host().thread_count())),
        blocks_(sizes_.rows, sizes_.columns, sizes_.matrices >= 4 * std::int64_t{threads_} ? 1 : threads_) {
    const std::int64_t slab = std::min(sizes_.depth, deepest_packed_slab);
    const int workers = node.host().thread_count();
    ScratchPlan scratch;
    packed_right_ = scratch.add(packed_size(slab, blocks_.most_columns()), workers);
    upright_left_ = scratch.add(sizes_.left_is_transposed ? slab * blocks_.most_rows() : 0, workers);
    rounded_left_ = scratch.add(uses_bfloat16 ? pairs_in(slab) * blocks_.most_rows() : 0, workers);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    terms_.start(call);
    const std::int64_t tasks = sizes_.matrices * blocks_.count();
    const std::int64_t turns = threads_ == 1 ? 1 : std::min<std::int64_t>(tasks, 16 * std::int64_t{threads_});
    call.host().parallel_for(turns, [&](std::int64_t turn, int worker) {
      for (std::int64_t task = tasks * turn / turns; task < tasks * (turn + 1) / turns; ++task) {
        multiply(call, task / blocks_.count(), blocks_[task % blocks_.count()], worker);
      }
    });
  }

 private:
  void multiply(const kit::Call& call, std::int64_t matrix, const Block& block, int worker) const {
    const auto& [rows, columns, depth, left_is_transposed, right_is_transposed, batch, matrices, right_pitch] = sizes_;
    float* const result = call.output().data<float>() + matrix * rows * columns;
    const float* left = call.input(0).data<float>();
    MatrixView right{call.input(1).data(), right_is_transposed ? 1 : right_pitch, right_is_transposed ? depth : 1};
    for (const BatchAxis& axis : batch) {
      left += matrix % axis.size * axis.left_stride;
      right.data += matrix % axis.size * axis.right_stride * sizeof(float);
      matrix /= axis.size;
    }
    const Gemm gemm = block.of(
        {rows, columns, depth, left, depth, result, columns, terms_.alpha, nullptr, terms_.addend ? result : nullptr});
    for (std::int64_t first = 0; first < depth; first += deepest_packed_slab) {
      Gemm slab = gemm.depth_range(first, std::min(deepest_packed_slab, depth - first));
      if (left_is_transposed) {
        float* const upright = upright_left_.in(call, worker);
        transpose_words(left + first * rows + block.first_row, rows, upright, slab.depth, slab.depth, block.rows);
        slab.left = upright;
        slab.left_stride = slab.depth;
      }
      const MatrixView part = right.from(first, block.first_column);
      if (uses_bfloat16_) {
        multiply_rounded(slab, part, rounded_left_.in(call, worker), packed_right_.in(call, worker));
      } else {
        RightOperand(part, slab.depth, block.columns, block.rows, packed_right_.in(call, worker)).multiply(slab);
      }
    }
  }

  static void multiply_rounded(Gemm gemm, MatrixView right, float* left_pairs, float* right_pairs) {
    const std::int64_t pairs = pairs_in(gemm.depth);
    const std::int64_t width = gemm_format().panel_width;
    const Target left(reinterpret_cast<std::byte*>(left_pairs), DType::bfloat16);
    std::fill_n(left_pairs, gemm.depth % 2 * gemm.rows * pairs, 0.0F);
    copy_values({gemm.left, gemm.left_stride, left, 2 * pairs, gemm.rows, gemm.depth});
    pack_bfloat16_panels(right, gemm.depth, gemm.columns, right_pairs, pairs * width);
    gemm.left = left.readable();
    gemm.left_stride = gemm.depth = 2 * pairs;
    multiply_panels(gemm, packed_panels(right_pairs, pairs, width));
  }

  Geometry sizes_;
  GemmTerms terms_;
  bool uses_bfloat16_;
  int threads_;
  Blocks blocks_;
  ScratchArray<float> packed_right_;
  ScratchArray<float> upright_left_;
  ScratchArray<float> rounded_left_;
};

onednn::PrimitiveDesc describe_batched(kit::Host host, const Geometry& sizes, const GemmTerms& terms, DType dtype) {
  if (sizes.batch.size() + 2 > DNNL_MAX_NDIMS) {
    return {};
  }
  onednn::Dims left{sizes.rows, sizes.depth};
  onednn::Dims right{sizes.depth, sizes.columns};
  onednn::Dims result{sizes.rows, sizes.columns};
  for (const BatchAxis& axis : sizes.batch) {
    left.insert(left.begin(), axis.left_stride != 0 ? axis.size : 1);
    right.insert(right.begin(), axis.right_stride != 0 ? axis.size : 1);
    result.insert(result.begin(), axis.size);
  }
  const auto stored = [dtype](const onednn::Dims& shape, bool is_transposed) {
    const kit::Strides dense = kit::contiguous_strides(shape);
    onednn::Dims strides(dense.begin(), dense.end());
    if (is_transposed) {
      strides.back() = shape[shape.size() - 2];
      strides[shape.size() - 2] = 1;
    }
    return onednn::MemoryDesc(shape, dtype, strides);
  };
  onednn::Attributes attributes;
  if (terms.alpha != 1) {
    attributes.set_scales(DNNL_ARG_SRC, 0);
  }
  if (terms.addend) {
    attributes.append_sum();
  }
  return onednn::PrimitiveDesc::matmul(host,
                                       {.source = stored(left, sizes.left_is_transposed),
                                        .weights = stored(right, sizes.right_is_transposed),
                                        .destination = onednn::MemoryDesc::row_major(result, DType::float32)},
                                       attributes);
}

std::unique_ptr<kit::Prepared> prepare_on_onednn(const kit::Preparation& node, const onednn::PrimitiveDesc& description,
                                                 GemmTerms terms, bool uses_bfloat16) {
  constexpr int scale_role = DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC;
  const onednn::Primitive primitive(description, {{scale_role, onednn::MemoryDesc::row_major({1}, DType::float32)}});
  ScratchPlan scratch;
  const std::array rounded{scratch.add<std::byte>(uses_bfloat16 ? 2 * node.input(0).count() : 0),
                           scratch.add<std::byte>(uses_bfloat16 ? 2 * node.input(1).count() : 0)};
  const auto workspace = scratch.add<std::byte>(static_cast<std::int64_t>(primitive.scratch_bytes()));
  scratch.request(node);
  return kit::prepared([=, terms = std::move(terms)](const kit::Call& call) {
    const auto operand = [&](std::size_t index) -> const void* {
      const kit::Tensor input = call.input(index);
      if (!uses_bfloat16) {
        return input.data();
      }
      copy_values(call.host(), input.data<float>(), {rounded[index].in(call), DType::bfloat16}, input.count());
      return rounded[index].in(call);
    };
    terms.start(call);
    primitive.run(call.host(),
                  {{DNNL_ARG_SRC, operand(0)},
                   {DNNL_ARG_WEIGHTS, operand(1)},
                   {DNNL_ARG_DST, call.output().data()},
                   {scale_role, terms.alpha != 1 ? &terms.alpha : nullptr}},
                  workspace.in(call));
  });
}

std::unique_ptr<kit::Prepared> prepare_batched(const kit::Preparation& node, const Backend& backend, bool is_exact) {
  const kit::Node matmul = kit::member_of(node, 0);
  const auto geometry_for = [&](bool takes_gaps) {
    return matmul.is("Gemm") ? gemm_geometry(matmul) : matmul_geometry(node, takes_gaps);
  };
  Geometry sizes = geometry_for(false);
  if (sizes.depth == 0) {
    kit::unsupported("there is nothing to multiply");
  }
  compute_in_float32(node);
  GemmTerms terms(matmul);
  KernelChoice choice =
      choose_for_matmul(backend, {node.input(0).dtype(), sizes.rows, sizes.columns, sizes.depth, false, is_exact});
  // So few rows wait for the right operand, and packing it would only read it twice.
  const bool has_few_rows = sizes.rows <= 2 * tile_rows;
  if (choice.uses_onednn() && has_few_rows && !backend.insists_on_onednn()) {
    choice.library = Library::highway;
  }
  if (choice.uses_onednn()) {
    const DType dtype = choice.uses_bfloat16() ? DType::bfloat16 : DType::float32;
    if (const auto description = describe_batched(node.host(), sizes, terms, dtype); is_fast(description)) {
      node.describe(choice.text().c_str());
      return prepare_on_onednn(node, description, std::move(terms), choice.uses_bfloat16());
    }
    choice = without_onednn(backend, choice);
  }
  choice = has_few_rows ? in_float32(choice, "few rows") : choice;
  node.describe(choice.text().c_str());
  return std::make_unique<PreparedMatMul>(node, geometry_for(true), std::move(terms), choice.uses_bfloat16());
}

}  // namespace

kit::KernelSteps batched_matmul_steps(bool is_exact) {
  return steps_with_backend([is_exact](const kit::Preparation& node, const Backend& backend) {
    return prepare_batched(node, backend, is_exact);
  });
}

}  // namespace tenon::cpu
