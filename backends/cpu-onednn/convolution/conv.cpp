// Binds a convolution's operands to the method that suits its sizes.
#include <utility>

#include "convolution/kernels.hpp"
#include "convolution/operands.hpp"
#include "convolution/stage.hpp"
#include "fusion_name.hpp"
#include "image_operands.hpp"
#include "patterns.hpp"

namespace tenon::cpu::convolution {
namespace {

class WithConstantWeights final : public kit::Prepared {
 public:
  WithConstantWeights(const kit::Preparation& preparation, Layer& layer, std::unique_ptr<Method> method)
      : method_(std::move(method)), weights_(layer.weights(*method_)), bias_(layer.bias()) {
    preparation.request_scratch(method_->scratch_bytes());
    preparation.skip_input(1);
    if (preparation.input(2)) {
      preparation.skip_input(2);
    }
  }

  void run(const kit::Call& call) const override {
    method_->run(call.host(), {call.input(0).data<float>(), weights_, bias_, addend_of(call),
                               call.output().data<float>(), call.scratch()});
  }

 private:
  std::unique_ptr<Method> method_;
  const float* weights_;
  const float* bias_;
};

/// Packs the weights into scratch memory on every call.
class WithFedWeights final : public kit::Prepared {
 public:
  WithFedWeights(const kit::Preparation& preparation, const Layer& layer, std::unique_ptr<Method> method)
      : method_(std::move(method)),
        layer_(&layer),
        channels_(preparation.output().size(1)),
        bias_start_(round_up(method_->packed_floats(), line_floats)),
        own_floats_(bias_start_ + round_up(channels_ + bias_slack, line_floats)) {
    preparation.request_scratch(static_cast<std::size_t>(own_floats_) * sizeof(float) + method_->scratch_bytes());
  }

  void run(const kit::Call& call) const override {
    auto* weights = call.scratch<float>();
    float* bias = weights + bias_start_;
    method_->pack(call.host(), layer_->filter(call.input(1).data(), call.input(1).shape()), weights);
    layer_->fold_bias(call.input(2) ? call.input(2).data() : nullptr, {bias, static_cast<std::size_t>(channels_)});
    std::fill_n(bias + channels_, bias_slack, 0.0F);
    method_->run(call.host(), {call.input(0).data<float>(), weights, bias, addend_of(call), call.output().data<float>(),
                               reinterpret_cast<std::byte*>(weights + own_floats_)});
  }

 private:
  std::unique_ptr<Method> method_;
  const Layer* layer_;
  std::int64_t channels_;
  std::int64_t bias_start_;
  std::int64_t own_floats_;
};

class Conv final : public kit::Kernel {
 public:
  Conv(kit::Node node, const Tail& tail, const Backend& backend) : layer_(member_of(node, 0), tail, backend) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& preparation) override {
    Problem problem = layer_.problem(member_of(preparation, 0));
    take_input(preparation, problem);
    make_image(preparation);
    take_addend(preparation, problem.epilogue);
    if (layer_.is_constant()) {
      return std::make_unique<WithConstantWeights>(preparation, layer_, layer_.choose_method(problem));
    }
    return std::make_unique<WithFedWeights>(preparation, layer_, layer_.choose_method(problem));
  }

 private:
  Layer layer_;
};

kit::KernelSteps conv_steps(Tail tail) {
  return {
      .supports = refuse_unless_images,
      .create = [tail = std::move(tail)](kit::Node node, void* backend) -> std::unique_ptr<kit::Kernel> {
        return std::make_unique<Conv>(node, tail, Backend::from(backend));
      },
  };
}

}  // namespace

void add_kernels(kit::Registry& registry) {
  registry.kernel("Conv", conv_steps({}));
  registry.kernel("ConvTranspose", conv_steps({}));
}

void fuse_stages(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node conv) {
    std::optional<Stage> stage = match_stage(graph, conv);
    if (stage && stage->members.size() > 1) {
      graph.fuse({
          .name = joined_operators(stage->members),
          .members = stage->members,
          .inputs = {conv.input(0), conv.input(1), conv.input(2), stage->addend},
          .outputs = {stage->output()},
          .steps = conv_steps(std::move(stage->tail)),
      });
    }
  });
}

}  // namespace tenon::cpu::convolution
