// Conv and ConvTranspose, through cuDNN where it has an algorithm.
#include <map>
#include <utility>

#include "convolution/direct_job.hpp"
#include "cudnn/algorithms.hpp"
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

Convolution convolution_of(const kit::Preparation& layer) {
  const kit::Node head = kit::member_of(layer, 0);
  const auto list = [](kit::Sizes sizes) { return Convolution::Integers(sizes.begin(), sizes.end()); };
  const kit::Sizes pads = head.integers("pads");
  return fit_to_cudnn({.dtype = layer.output().dtype(),
                       .is_transposed = head.is("ConvTranspose"),
                       .input = list(layer.input(0).shape()),
                       .weight = list(layer.input(1).shape()),
                       .output = list(layer.output().shape()),
                       .strides = list(head.integers("strides")),
                       .dilations = list(head.integers("dilations")),
                       .pads_before = list(pads.first(pads.size() / 2)),
                       .pads_after = list(pads.last(pads.size() / 2))});
}

/// cuDNN fuses nothing into a depthwise convolution, which has so few terms that a second pass would double its cost.
bool is_depthwise(const kit::Preparation& layer) {
  const std::int64_t groups = kit::member_of(layer, 0).integer("group");
  return groups > 1 && groups == layer.input(0).size(1);
}

std::unique_ptr<kit::Prepared> prepare_direct(const kit::Preparation& layer, const EpilogueJob& epilogue,
                                              const std::byte* packed_weight) {
  const kit::Node head = kit::member_of(layer, 0);
  const std::int64_t groups = head.integer("group");
  DirectConvolutionJob job{.count = layer.output().count(),
                           .is_transposed = head.is("ConvTranspose"),
                           .groups = groups,
                           .group_inputs = layer.input(0).size(1) / groups,
                           .group_outputs = layer.output().size(1) / groups,
                           .weight = {packed_weight, layer.input(1).dtype()},
                           .epilogue = epilogue};
  describe_window(head, layer.input(0), layer.output(), job.axes);
  return kit::prepared([job](const kit::Call& call) {
    DirectConvolutionJob bound = job;
    bound.input = source_of(call.input(0));
    bound.weight = job.weight.data != nullptr ? job.weight : source_of(call.input(1));
    bound.epilogue = bound_to(call, job.epilogue, true);
    launch_each(call, bound);
  });
}

struct PreparedConvolution final : kit::Prepared {
  void run(const kit::Call& call) const override {
    cudnnHandle_t handle = device->stream(stream_of(call)).cudnn();
    std::byte* residual = address(call.input(residual_input));
    for (std::size_t piece = 0; piece * output_step < call.output().byte_size(); ++piece) {
      const ConvolutionOperands operands{.input = address(call.input(0)) + piece * input_step,
                                         .weight = packed_weight != nullptr ? packed_weight : address(call.input(1)),
                                         .output = address(call.output()) + piece * output_step,
                                         .residual = residual != nullptr ? residual + piece * output_step : nullptr,
                                         .bias = address(call.input(bias_input)),
                                         .workspace = scratch_of(call)};
      check(algorithm->launch(handle, operands), "cudnnBackendExecute");
    }
    if (!is_fused) {
      finish_output(call, epilogue, true);
    }
  }

  Device* device = nullptr;
  std::shared_ptr<const Algorithm> algorithm;
  std::byte* packed_weight = nullptr;
  /// The bytes of one piece of the batch.
  std::size_t input_step = 0;
  std::size_t output_step = 0;
  /// Whether the algorithm leaves nothing of the epilogue to do.
  bool is_fused = false;
  EpilogueJob epilogue;
};

class ConvolutionKernel final : public kit::Kernel {
 public:
  ConvolutionKernel(Backend& backend, kit::Activation activation) : backend_(backend), activation_(activation) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& layer) override {
    request_layouts(layer);
    if (backend_.is_ahead_of_time) {
      return planned_only();
    }
    Device& device = backend_.device(layer.device());
    const EpilogueJob epilogue{.columns = layer.output().size(1), .activation = activation_};
    if (layer.input(0).count() > 0 && layer.input(1).count() > 0 && !is_depthwise(layer)) {
      try {
        return prepare_cudnn(layer, epilogue, device);
      } catch (const Error& fault) {
        if (fault.status() != Status::unsupported) {
          throw;
        }
        layer.host().log(TENON_LOG_INFO, kit::message("node \"", kit::member_of(layer, 0).name(),
                                                      "\" runs on the slower, direct kernel: ", fault.what()));
      }
    }
    return prepare_direct(layer, epilogue, packed_weight(layer, device));
  }

 private:
  std::unique_ptr<kit::Prepared> prepare_cudnn(const kit::Preparation& layer, const EpilogueJob& epilogue,
                                               Device& device) {
    const Convolution convolution = convolution_of(layer);
    auto prepared = std::make_unique<PreparedConvolution>();
    prepared->algorithm = fused_algorithm(layer, convolution, device);
    prepared->is_fused = prepared->algorithm != nullptr;
    if (!prepared->is_fused) {
      prepared->algorithm = backend_.algorithms().find(convolution, backend_, device);
    }
    if (!prepared->algorithm) {
      kit::unsupported("cuDNN has no algorithm for these sizes at this precision");
    }
    layer.request_scratch(prepared->algorithm->workspace_bytes());
    prepared->device = &device;
    prepared->packed_weight = packed_weight(layer, device);
    prepared->input_step = byte_size(convolution.dtype, kit::product(convolution.input));
    prepared->output_step = byte_size(convolution.dtype, kit::product(convolution.output));
    prepared->epilogue = epilogue;
    return prepared;
  }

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

  /// cuDNN's fused engines are for forward convolutions with Relu, and its best grouped ones are not among them.
  std::shared_ptr<const Algorithm> fused_algorithm(const kit::Preparation& layer, Convolution convolution,
                                                   Device& device) const {
    convolution.adds_residual = static_cast<bool>(layer.input(residual_input));
    convolution.adds_bias = static_cast<bool>(layer.input(bias_input));
    convolution.applies_relu = activation_.kind == kit::Activation::Kind::relu;
    const bool has_engines = !convolution.is_transposed && kit::member_of(layer, 0).integer("group") == 1 &&
                             (convolution.applies_relu || activation_.kind == kit::Activation::Kind::none);
    return has_engines ? backend_.algorithms().find(convolution, backend_, device) : nullptr;
  }

  /// Null for a weight that comes with each call.
  std::byte* packed_weight(const kit::Preparation& layer, Device& device) {
    const kit::Tensor weight = layer.input(1);
    if (!weight.is_constant() || weight.count() == 0) {
      return nullptr;
    }
    DeviceMemory& packed = packed_[device.number()];
    if (!packed) {
      packed = device.copy_of(pack_channels_last(layer.constant_unaligned(weight), weight.shape(), weight.dtype()));
      layer.evict(weight);
    }
    return packed.get();
  }

  Backend& backend_;
  kit::Activation activation_;
  /// By device.
  std::map<std::uint32_t, DeviceMemory> packed_;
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
