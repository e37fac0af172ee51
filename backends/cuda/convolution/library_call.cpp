// Finds cuDNN's algorithm for a layer, and lays out what has to be staged for it in scratch memory.
#include "convolution/library_call.hpp"

#include <array>
#include <optional>

#include "channels_last.hpp"
#include "cudnn/algorithms.hpp"
#include "device/device.hpp"
#include "kernels/launch.hpp"
#include "kernels/repack.hpp"
#include "kernels/scratch_parts.hpp"

namespace tenon::cuda {
namespace {

Convolution convolution_of(const kit::Preparation& layer, DType dtype) {
  const kit::Node head = kit::member_of(layer, 0);
  const auto list = [](kit::Sizes sizes) { return Integers(sizes.begin(), sizes.end()); };
  const kit::Sizes pads = head.integers("pads");
  return fit_to_cudnn({.dtype = dtype,
                       .is_transposed = head.is("ConvTranspose"),
                       .input = list(layer.input(0).shape()),
                       .weight = list(layer.input(1).shape()),
                       .output = list(layer.output().shape()),
                       .strides = list(head.integers("strides")),
                       .dilations = list(head.integers("dilations")),
                       .pads_before = list(pads.first(pads.size() / 2)),
                       .pads_after = list(pads.last(pads.size() / 2))});
}

/// An operand of the layer and the form in which cuDNN takes it, both with their axes in the order of NHWC.
struct Forms {
  /// `fitted` may have an axis more and be for a piece of the batch.
  Forms(kit::Tensor operand, kit::Sizes fitted)
      : own(kit::permuted(operand.shape(), storage_order(operand.rank(), &channels_last))),
        taken(own),
        margins(own.size()) {
    std::ranges::copy(fitted.last(own.size() - 2), taken.begin() + 1);
  }

  void add_margins(kit::Sizes own_pads, kit::Sizes fitted_pads) {
    for (std::size_t axis = 0; axis + 2 < own.size(); ++axis) {
      margins[axis + 1] = own_pads[axis] - fitted_pads.last(own.size() - 2)[axis];
    }
  }

  Integers own;
  Integers taken;
  Integers margins;
};

class LibraryCall final : public kit::Prepared {
 public:
  LibraryCall(const kit::Preparation& layer, ConvolutionWeight weight, const EpilogueJob& epilogue)
      : device_(Backend::of(layer.backend()).device(layer.device())), weight_(weight), epilogue_(epilogue) {
    const Convolution convolution = convolution_of(layer, weight.dtype);
    const bool narrows = weight.dtype != layer.output().dtype();
    choose_algorithm(layer, convolution, narrows);
    pieces_ = layer.output().size(0) / convolution.output[0];
    input_step_ = byte_size(weight.dtype, kit::product(convolution.input));
    output_step_ = byte_size(weight.dtype, kit::product(convolution.output));

    Forms input(layer.input(0), convolution.input);
    Forms output(layer.output(), convolution.output);
    (convolution.is_transposed ? output : input)
        .add_margins(kit::member_of(layer, 0).integers("pads"), convolution.pads_before);
    ScratchParts scratch;
    workspace_ = scratch.add(algorithm_->workspace_bytes());
    const auto staged = [&](const Forms& forms) {
      return Staged{plan_repack(view_of(forms.own), view_of(forms.taken), forms.margins),
                    scratch.add(byte_size(weight.dtype, kit::product(forms.taken)))};
    };
    if (narrows || input.taken != input.own) {
      staged_inputs_[0] = staged(input);
    }
    if (narrows && weight.packed == nullptr) {
      staged_inputs_[1] = staged({layer.input(1), convolution.weight});
    }
    if (narrows || output.taken != output.own) {
      sums_ = scratch.add(pieces_ * output_step_);
      kit::StridedView kept = view_of(output.taken);
      for (std::size_t axis = 0; axis < output.own.size(); ++axis) {
        kept = kept.sliced(axis, output.margins[axis], output.own[axis]);
      }
      epilogue_.sums.indexer = indexer_of(kept);
      first_sum_ = byte_size(weight.dtype, kept.offset);
    }
    scratch.request(layer);
    layer.describe(kit::message("cuDNN engine ", algorithm_->engine(), ", ", weight.dtype).c_str());
  }

  void run(const kit::Call& call) const override {
    std::array inputs{address(call.input(0)), weight_.packed != nullptr ? weight_.packed : address(call.input(1))};
    RepackJob staging;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (const std::optional<Staged>& staged = staged_inputs_[input]) {
        inputs[input] = staged->place.in(call);
        staging.add(staged->repack, source_of(call.input(input)), {inputs[input], weight_.dtype});
      }
    }
    if (staging.count > 0) {
      launch_each(call, staging);
    }

    cudnnHandle_t handle = device_.stream(stream_of(call)).cudnn();
    std::byte* const sums = sums_ ? sums_->in(call) : address(call.output());
    std::byte* const residual = is_fused_ ? address(call.input(residual_input)) : nullptr;
    for (std::int64_t piece = 0; piece < pieces_; ++piece) {
      std::array<void*, ConvolutionOperand::count> addresses{};
      addresses[ConvolutionOperand::input] = inputs[0] + piece * input_step_;
      addresses[ConvolutionOperand::weight] = inputs[1];
      addresses[ConvolutionOperand::output] = sums + piece * output_step_;
      addresses[ConvolutionOperand::residual] = residual != nullptr ? residual + piece * output_step_ : nullptr;
      addresses[ConvolutionOperand::bias] = address(call.input(bias_input));
      check(algorithm_->launch(handle, addresses, workspace_.in(call)), "cudnnBackendExecute");
    }
    if (!is_fused_) {
      EpilogueJob epilogue = epilogue_;
      epilogue.sums.source = {sums + first_sum_, weight_.dtype};
      finish_output(call, epilogue, true);
    }
  }

 private:
  struct Staged {
    Repack repack;
    ScratchPart<> place;
  };

  /// cuDNN's fused engines are for forward convolutions with Relu, and its best grouped ones are not among them. Only
  /// those that it compiles give a result in another type than their operands'.
  void choose_algorithm(const kit::Preparation& layer, const Convolution& plain, bool narrows) {
    Backend& backend = Backend::of(layer.backend());
    Convolution fused = plain;
    fused.adds_residual = static_cast<bool>(layer.input(residual_input));
    fused.adds_bias = static_cast<bool>(layer.input(bias_input));
    fused.applies_relu = epilogue_.activation.kind == kit::Activation::Kind::relu;
    if (!narrows && !plain.is_transposed && kit::member_of(layer, 0).integer("group") == 1 && fused.fused_steps() > 0 &&
        (fused.applies_relu || epilogue_.activation.kind == kit::Activation::Kind::none)) {
      algorithm_ = backend.algorithms().find(fused, backend, device_);
    }
    is_fused_ = algorithm_ != nullptr;
    if (!is_fused_) {
      algorithm_ = backend.algorithms().find(plain, backend, device_);
    }
    if (!algorithm_) {
      kit::unsupported("cuDNN has no algorithm for these sizes at this precision, or no memory for one");
    }
  }

  Device& device_;
  ConvolutionWeight weight_;
  EpilogueJob epilogue_;
  std::shared_ptr<const Algorithm> algorithm_;
  /// Whether the algorithm leaves nothing of the epilogue to do.
  bool is_fused_ = false;
  /// The pieces of the batch, and the bytes of each.
  std::int64_t pieces_ = 1;
  std::size_t input_step_ = 0;
  std::size_t output_step_ = 0;
  /// The image and the weight.
  std::array<std::optional<Staged>, 2> staged_inputs_;
  /// Where cuDNN's result goes in the scratch memory, if it is not the output, and where in it the output starts.
  std::optional<ScratchPart<>> sums_;
  std::size_t first_sum_ = 0;
  ScratchPart<> workspace_;
};

}  // namespace

std::unique_ptr<kit::Prepared> prepare_library_call(const kit::Preparation& layer, ConvolutionWeight weight,
                                                    const EpilogueJob& epilogue) {
  return std::make_unique<LibraryCall>(layer, weight, epilogue);
}

}  // namespace tenon::cuda
