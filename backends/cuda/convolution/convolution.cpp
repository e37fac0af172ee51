// Conv and ConvTranspose, through cuDNN where it has an algorithm.
#include <map>
#include <utility>

#include "convolution/direct_job.hpp"
#include "convolution/library_call.hpp"
#include "convolution/problem.hpp"
#include "device/device.hpp"
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "layout_choice.hpp"
#include "window_geometry.hpp"

namespace tenon::cuda {
namespace {

kit::Refusal supports(kit::Node node) {
  constexpr std::int64_t largest_rank = 5;
  const std::int64_t rank = node.input(1).rank();
  if (rank < 0 || rank > largest_rank) {
    return "a convolution has up to three spatial axes";
  }
  return require_floating(node);
}

/// cuDNN fuses nothing into a depthwise convolution, which has so few terms that a second pass would double its cost.
bool is_depthwise(const kit::Preparation& layer) {
  const std::int64_t groups = kit::member_of(layer, 0).integer("group");
  return groups > 1 && groups == layer.input(0).size(1);
}

/// The type to which the precision narrows a layer's operands. Cards before Ampere have no arithmetic in bfloat16.
DType multiplied_type(const kit::Preparation& layer, Precision precision) {
  const DType dtype = layer.output().dtype();
  if (dtype != DType::float32 || is_depthwise(layer)) {
    return dtype;
  }
  if (precision == Precision::bfloat16) {
    constexpr int ampere = 8;
    cudaDeviceProp chip{};
    check(cudaGetDeviceProperties(&chip, static_cast<int>(layer.device())), "cudaGetDeviceProperties");
    return chip.major >= ampere ? DType::bfloat16 : dtype;
  }
  return precision == Precision::float16 ? DType::float16 : dtype;
}

std::unique_ptr<kit::Prepared> prepare_direct(const kit::Preparation& layer, ConvolutionWeight weight,
                                              const EpilogueJob& epilogue) {
  const kit::Node head = kit::member_of(layer, 0);
  const std::int64_t groups = head.integer("group");
  DirectConvolutionJob job{.count = layer.output().count(),
                           .is_transposed = head.is("ConvTranspose"),
                           .groups = groups,
                           .group_inputs = layer.input(0).size(1) / groups,
                           .group_outputs = layer.output().size(1) / groups,
                           .by_channels = Divisor(layer.output().size(1)),
                           .by_group_outputs = Divisor(layer.output().size(1) / groups),
                           .weight = {weight.packed, weight.dtype},
                           .epilogue = epilogue};
  describe_window(head, layer.input(0), layer.output(), job.axes);
  for (int axis = 0; axis < window_axis_count; ++axis) {
    job.by_output_sizes[axis] = Divisor(job.axes[axis].output_size);
    job.by_strides[axis] = Divisor(job.axes[axis].stride);
  }
  layer.describe("direct");
  return kit::prepared([job](const kit::Call& call) {
    DirectConvolutionJob bound = job;
    bound.input = source_of(call.input(0));
    bound.weight = job.weight.data != nullptr ? job.weight : source_of(call.input(1));
    bound.epilogue = bound_to(call, job.epilogue, true);
    launch_each(call, bound);
  });
}

class ConvolutionKernel final : public kit::Kernel {
 public:
  ConvolutionKernel(Backend& backend, kit::Activation activation) : backend_(backend), activation_(activation) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& layer) override {
    request_layouts(layer);
    const bool suits_cudnn = layer.input(0).count() > 0 && layer.input(1).count() > 0 && !is_depthwise(layer);
    if (backend_.is_ahead_of_time) {
      layer.describe(suits_cudnn ? "cuDNN" : "direct");
      return planned_only();
    }
    const ConvolutionWeight weight = weight_of(layer);
    const std::int64_t channels = layer.output().size(1);
    const EpilogueJob epilogue =
        plan_epilogue(layer.output().count() / channels, channels, {&channels, 1}, activation_);
    if (suits_cudnn) {
      try {
        return prepare_library_call(layer, weight, epilogue);
      } catch (const Error& fault) {
        if (fault.status() != Status::unsupported) {
          throw;
        }
        layer.host().log(TENON_LOG_INFO, kit::message("node \"", kit::member_of(layer, 0).name(),
                                                      "\" runs on the slower, direct kernel: ", fault.what()));
      }
    }
    return prepare_direct(layer, weight, epilogue);
  }

 private:
  struct Packed {
    DType dtype;
    DeviceMemory memory;
  };

  static void request_layouts(const kit::Preparation& layer) {
    read_channels_last(layer, 0);
    if (layer.input(1).is_constant()) {
      layer.skip_input(1);
    } else {
      read_channels_last(layer, 1);
    }
    if (layer.input(residual_input)) {
      read_channels_last(layer, residual_input);
    }
    write_channels_last(layer);
  }

  ConvolutionWeight weight_of(const kit::Preparation& layer) {
    const kit::Tensor weight = layer.input(1);
    if (!weight.is_constant() || weight.count() == 0) {
      return {multiplied_type(layer, backend_.precision)};
    }
    Packed& packed = packed_[layer.device()];
    if (!packed.memory) {
      packed.dtype = multiplied_type(layer, backend_.precision);
      packed.memory = backend_.device(layer.device())
                          .copy_of(pack_channels_last(layer.constant_unaligned(weight), weight.shape(), weight.dtype(),
                                                      packed.dtype));
      layer.evict(weight);
    }
    return {packed.dtype, packed.memory.get()};
  }

  Backend& backend_;
  kit::Activation activation_;
  /// By device.
  std::map<std::uint32_t, Packed> packed_;
};

kit::KernelSteps convolution_steps(kit::Activation activation) {
  const auto create = [activation](kit::Node /*node*/, void* backend) {
    return std::make_unique<ConvolutionKernel>(Backend::of(backend), activation);
  };
  return {.supports = supports, .create = create};
}

}  // namespace

void add_convolution_kernels(kit::Registry& registry) {
  registry.kernel(on_cuda("Conv"), convolution_steps({}));
  registry.kernel(on_cuda("ConvTranspose"), convolution_steps({}));
}

void fuse_convolutions(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if ((node.is("Conv") || node.is("ConvTranspose")) && supports(node).empty()) {
      fuse_epilogue(graph, node, convolution_steps);
    }
  });
}

}  // namespace tenon::cuda
