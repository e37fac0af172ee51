// Attention through cuDNN's flash attention, with the passes that fit its operands to it.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "attention/methods.hpp"
#include "cudnn/algorithms.hpp"
#include "device/device.hpp"
#include "kernels/launch.hpp"
#include "kernels/repack.hpp"

namespace tenon::cuda {
namespace {

/// Rows start at multiples of 16 bytes.
constexpr std::int64_t row_alignment = 8;

/// cuDNN compiles a kernel for each set of sizes, so lengths are rounded up: by at most a quarter, once they are long.
std::int64_t bucket_of(std::int64_t length) {
  constexpr std::int64_t smallest_step = 64;
  const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length)) / 4);
  return round_up(length, std::max(step, smallest_step));
}

std::optional<DType> fused_type(const AttentionProblem& problem, Precision precision) {
  if (problem.value_type != problem.scoring.dtype) {
    return std::nullopt;
  }
  if (problem.value_type != DType::float32) {
    return problem.value_type;
  }
  if (precision == Precision::float16 || precision == Precision::bfloat16) {
    return precision == Precision::float16 ? DType::float16 : DType::bfloat16;
  }
  return std::nullopt;
}

const kit::StridedView& own_view(const AttentionProblem& problem, std::size_t operand) {
  const kit::StridedView* const views[]{&problem.result, &problem.query, &problem.key, &problem.value};
  return *views[operand];
}

bool is_cache(std::size_t operand) { return operand == FusedAttention::key || operand == FusedAttention::value; }

Integers padded_shape(const kit::StridedView& view) {
  return {view.shape[0], view.shape[1], bucket_of(view.shape[2]), round_up(view.shape[3], row_alignment)};
}

/// Whether cuDNN can take an operand where it lies. If not, it is given a dense copy.
bool is_taken_as_it_is(const AttentionProblem& problem, std::size_t operand, DType dtype) {
  const kit::StridedView& view = own_view(problem, operand);
  const auto is_aligned = [&](std::size_t axis) {
    return view.shape[axis] == 1 || (view.strides[axis] > 0 && view.strides[axis] % row_alignment == 0);
  };
  return dtype == problem.value_type && view.shape == padded_shape(view) && view.strides[3] == 1 &&
         view.offset % row_alignment == 0 && is_aligned(0) && is_aligned(1) && is_aligned(2) &&
         (!is_cache(operand) || problem.scoring.lengths.kind == SampleLengths::Kind::fixed);
}

FusedAttention::Array array_of(const kit::StridedView& view) {
  FusedAttention::Array array{view.shape, view.strides};
  // The stride of a single sample or head means nothing, but cuDNN checks it.
  for (const std::size_t axis : {1, 0}) {
    if (view.shape[axis] == 1) {
      array.strides[axis] =
          std::max(array.strides[1] * (axis == 0 ? view.shape[1] : 0), view.strides[2] * view.shape[2]);
    }
  }
  return array;
}

/// The shape of the bias, if the scores need more than cuDNN's own causal mask.
std::optional<Integers> bias_shape(const AttentionProblem& problem, bool is_causal) {
  constexpr std::int64_t unbounded = kit::AttentionWindow::unbounded;
  const Scoring& scoring = problem.scoring;
  const bool has_mask = scoring.masking != Masking::none;
  const bool has_lengths = scoring.lengths.kind != SampleLengths::Kind::fixed;
  // With a mask, only each query's own row shows whether it sees any key.
  const bool has_window =
      scoring.window.left < unbounded || (scoring.window.right < unbounded && (has_mask || !is_causal));
  const bool sees_padding =
      bucket_of(problem.keys()) > problem.keys() && !(is_causal && problem.queries() <= problem.keys());
  if (!has_mask && !has_lengths && !has_window && !sees_padding) {
    return std::nullopt;
  }
  const HeadPlaces& mask = scoring.mask_places;
  return Integers{has_lengths || mask.sample_stride != 0 ? problem.batch() : 1,
                  mask.head_stride != 0 ? problem.heads() : 1,
                  has_window || mask.row_stride != 0 ? bucket_of(problem.queries()) : 1, bucket_of(problem.keys())};
}

class CudnnAttention {
 public:
  CudnnAttention(const AttentionProblem& problem, const FusedAttention& fitted,
                 std::shared_ptr<const Algorithm> algorithm, Device& device, ScratchParts& scratch)
      : dtype_(fitted.dtype),
        algorithm_(std::move(algorithm)),
        device_(&device),
        workspace_(scratch.add(algorithm_->workspace_bytes())),
        repair_(tile_job_for(problem)) {
    for (std::size_t operand = 0; operand < arrays_.size(); ++operand) {
      const kit::StridedView& own = own_view(problem, operand);
      if (is_taken_as_it_is(problem, operand, dtype_)) {
        arrays_[operand].offset = byte_size(dtype_, own.offset);
        continue;
      }
      const kit::StridedView dense = view_of(fitted.arrays[operand].shape);
      arrays_[operand] = {operand == FusedAttention::result ? plan_repack(dense, own) : plan_repack(own, dense),
                          scratch.add(byte_size(dtype_, kit::product(dense.shape)))};
    }
    repair_.only_repairs = true;
    if (fitted.bias) {
      plan_bias(problem, fitted.bias->shape, scratch);
    }
  }

  void operator()(const kit::Call& call, const AttentionOperands& operands) const {
    const Scoring scoring = operands.bound(repair_.scoring, call);
    const Source own[]{{operands.result.data, operands.result.dtype}, operands.query, operands.key, operands.value};
    std::array<void*, FusedAttention::bias_operand + 1> addresses{};
    RepackJob packing;
    RepackJob unpacking;
    for (std::size_t operand = 0; operand < arrays_.size(); ++operand) {
      const auto& [repack, copy, offset] = arrays_[operand];
      addresses[operand] =
          repack ? copy.in(call) : static_cast<std::byte*>(const_cast<void*>(own[operand].data)) + offset;
      if (repack && operand == FusedAttention::result) {
        unpacking.add(*repack, {addresses[operand], dtype_}, operands.result);
      } else if (repack) {
        Repack& added = packing.add(*repack, own[operand], {addresses[operand], dtype_});
        end_at_lengths(added, is_cache(operand) ? scoring.lengths : SampleLengths());
      }
    }
    if (packing.count > 0) {
      launch_each(call, packing);
    }
    AttentionJob repair = repair_;
    if (bias_job_) {
      AttentionBiasJob job = *bias_job_;
      job.scoring = operands.bound(job.scoring, call);
      job.bias = {addresses[FusedAttention::bias_operand] = bias_.in(call), dtype_};
      repair.flags = job.flags = flags_.in(call);
      launch_teams(call, job, team_for(job));
    }
    check(algorithm_->launch(device_->stream(stream_of(call)).cudnn(), addresses, workspace_.in(call)),
          "cudnnBackendExecute");
    if (unpacking.count > 0) {
      launch_each(call, unpacking);
    }
    if (needs_repair_ || scoring.zeroes_nan) {
      launch_tiles(call, repair, operands);
    }
  }

 private:
  /// With a repacking, cuDNN is given the copy, and else the operand's own memory from the offset on.
  struct Placed {
    std::optional<Repack> repack;
    ScratchPart<> copy;
    std::size_t offset = 0;
  };

  void plan_bias(const AttentionProblem& problem, const Integers& shape, ScratchParts& scratch) {
    const Scoring& scoring = problem.scoring;
    const std::int64_t rows = shape[0] * shape[1] * shape[2];
    bias_job_ = AttentionBiasJob{{{rows, shape[3]}, {Divisor(shape[1]), Divisor(shape[2])}, scoring}};
    if (shape[2] == 1) {
      // The row serves every query, and a causal mask is cuDNN's to apply.
      bias_job_->scoring.window.right = kit::AttentionWindow::unbounded;
    }
    bias_ = scratch.add(byte_size(dtype_, kit::product(shape)));
    flags_ = scratch.add<std::uint8_t>(rows);
    repair_.flag_places = places_of(view_of(Integers{shape[0], shape[1], shape[2], 1}));
    needs_repair_ = scoring.masking != Masking::none || scoring.lengths.kind != SampleLengths::Kind::fixed ||
                    scoring.window.left < kit::AttentionWindow::unbounded;
  }

  DType dtype_;
  std::shared_ptr<const Algorithm> algorithm_;
  Device* device_;
  ScratchPart<> workspace_;
  std::array<Placed, FusedAttention::array_count> arrays_;
  std::optional<AttentionBiasJob> bias_job_;
  ScratchPart<> bias_;
  ScratchPart<std::uint8_t> flags_;
  AttentionJob repair_;
  /// Whether a row of the bias can get a flag.
  bool needs_repair_ = false;
};

}  // namespace

std::optional<FusedAttention> fit_to_cudnn(const AttentionProblem& problem, Precision precision) {
  constexpr std::int64_t deepest = 256;
  constexpr std::int64_t largest_bias = std::int64_t{1} << 28;
  const Scoring& scoring = problem.scoring;
  const std::optional<DType> dtype = fused_type(problem, precision);
  const bool fills = scoring.masking == Masking::fill_where || scoring.masking == Masking::fill_unless;
  if (!dtype || scoring.cap > 0 || scoring.has_sinks || !std::isnormal(scoring.scale) || scoring.scale < 0 ||
      (fills && !(scoring.filler <= AttentionBiasJob::hiding)) ||
      std::max(problem.depth(), problem.value_depth()) > deepest) {
    return std::nullopt;
  }
  FusedAttention fitted{.dtype = *dtype,
                        .scale = scoring.scale,
                        .is_causal = scoring.window.right == 0 && scoring.lengths.first_query == 0 &&
                                     scoring.lengths.kind != SampleLengths::Kind::key_counts};
  for (std::size_t operand = 0; operand < fitted.arrays.size(); ++operand) {
    const kit::StridedView& own = own_view(problem, operand);
    const kit::StridedView taken = is_taken_as_it_is(problem, operand, *dtype) ? own : view_of(padded_shape(own));
    fitted.arrays[operand] = array_of(taken);
    if (kit::product(taken.shape) > std::numeric_limits<std::int32_t>::max()) {
      return std::nullopt;
    }
  }
  if (const std::optional<Integers> shape = bias_shape(problem, fitted.is_causal)) {
    if (kit::product(*shape) > largest_bias) {
      return std::nullopt;
    }
    fitted.bias = {*shape, kit::contiguous_strides(*shape)};
  }
  return fitted;
}

QueueAttention plan_fused(const kit::Preparation& node, const AttentionProblem& problem, const FusedAttention& fitted,
                          ScratchParts& scratch) {
  Backend& backend = Backend::of(node.backend());
  Device& device = backend.device(node.device());
  std::shared_ptr<const Algorithm> algorithm = backend.algorithms().find(fitted, backend, device);
  if (!algorithm) {
    return nullptr;
  }
  node.describe(kit::message("cuDNN engine ", algorithm->engine(), ", ", fitted.dtype).c_str());
  return CudnnAttention(problem, fitted, std::move(algorithm), device, scratch);
}

}  // namespace tenon::cuda
