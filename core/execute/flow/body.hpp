// Runs a subgraph once or again and again, and collects what it gives.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/execute/flow/device_rows.hpp"
#include "core/execute/flow/parts.hpp"
#include "core/execute/transfers.hpp"
#include "core/ops/definition.hpp"

namespace tenon::flow {

/// The values that go into a subgraph, which end with the captured ones, and those that come out.
class Body {
 public:
  explicit Body(CoreCall& call, std::size_t subgraph = 0)
      : call_(call),
        subgraph_(subgraph),
        inputs_(graph().inputs.size()),
        outputs_(graph().outputs.size()),
        to_host_(outputs_.size(), true) {
    for (std::size_t from_end = 1; from_end <= call.node().captured_count; ++from_end) {
      inputs_[inputs_.size() - from_end] = call.take_input(call.inputs().size() - from_end);
    }
  }

  const Graph& graph() const { return *call_.node().subgraphs[subgraph_].graph; }
  Value& input(std::size_t position) { return inputs_[position]; }
  Value& output(std::size_t position) { return outputs_[position]; }
  std::span<const Value> outputs() const { return outputs_; }
  /// Has these outputs stay on the device that makes them.
  void leave_in_place(std::size_t first, std::size_t count = 1) {
    std::fill_n(to_host_.begin() + static_cast<std::ptrdiff_t>(first), count, false);
  }
  /// Afterwards, only the captured inputs are sure to be there.
  void run() { call_.run_subgraph(subgraph_, inputs_, call_.node().captured_count, outputs_, to_host_); }
  void run_once() { call_.run_subgraph(subgraph_, inputs_, 0, outputs_, to_host_); }

  /// Makes `count` outputs the inputs of the next run.
  void carry(std::size_t first_output, std::size_t first_input, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
      inputs_[first_input + index] = std::exchange(outputs_[first_output + index], {});
    }
  }

 private:
  CoreCall& call_;
  std::size_t subgraph_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  std::vector<bool> to_host_;
};

/// The tensors that the iterations have given for one output of the node.
class Collected {
 public:
  Collected(CoreCall& call, std::size_t output, std::size_t body_output)
      : call_(call), output_(output), body_output_(body_output) {}

  /// For parts that are stacked in order along a new first axis.
  void stack_in_place(Body& body) const {
    if (!call_.is_wanted_on_host(output_)) {
      body.leave_in_place(body_output_);
    }
  }

  void take_from(Body& body) {
    const Tensor& part = body.output(body_output_).tensor();
    if (!on_device_ && has_device_rows(part, 0)) {
      on_device_.emplace(part, call_.workspace());
      std::ranges::for_each(std::exchange(parts_, {}), [&](const Tensor& earlier) { on_device_->append(earlier); });
    }
    if (on_device_) {
      on_device_->append(part);
    } else {
      parts_.push_back(part.is_on_host() ? part : on_host(part, call_.workspace()).tensor());
    }
  }

  std::vector<Tensor>& parts() { return parts_; }
  Value& result() { return call_.outputs()[output_]; }

  void finish(std::int64_t axis) {
    if (on_device_) {
      result() = on_device_->whole();
      return;
    }
    if (!parts_.empty()) {
      const std::int64_t rank = std::ssize(parts_.front().shape()) + 1;
      result() = stack(call_, parts_, static_cast<std::size_t>(Rule::axis(axis, rank, "scan output axis")));
      return;
    }
    Integers shape = presumed_shape(axis, 1);
    const std::int64_t rank = std::ssize(shape) + 1;
    shape.insert(shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank - 1), 0);
    result() = zeros(std::move(shape));
  }

  Tensor zeros(Integers shape) const { return {value().type.dtype, std::move(shape)}; }

  /// The shape of a part when there is none to look at: as inferred, else as the file declares it, else empty.
  /// The result has `stacked_count` more axes, from `axis` on.
  Integers presumed_shape(std::int64_t axis, std::int64_t stacked_count) const {
    Integers sizes = declared_shape();
    if (!value().type.shape) {
      return sizes;
    }
    Shape inferred = *value().type.shape;
    const auto stacked = inferred.begin() + Rule::axis(axis, std::ssize(inferred));
    inferred.erase(stacked, stacked + stacked_count);
    sizes.resize(inferred.size());
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      const Dim& size = inferred[index];
      const bool is_free = std::ranges::any_of(
          value().defining_axes, [&](std::size_t defining) { return (*value().type.shape)[defining] == size; });
      sizes[index] =
          is_free ? std::clamp(sizes[index], size.bounds().low, size.bounds().high) : size.evaluate(call_.bindings());
    }
    return sizes;
  }

 private:
  const GraphValue& value() const { return call_.graph().values[call_.node().outputs[output_]]; }

  Integers declared_shape() const {
    const Graph& body = *call_.node().subgraphs.front().graph;
    const std::shared_ptr<const DeclaredType>& declared = body.values[body.outputs[body_output_]].declared;
    Integers sizes;
    for (const DeclaredSize& size : declared && declared->shape ? *declared->shape : std::vector<DeclaredSize>()) {
      sizes.push_back(size.number.value_or(0));
    }
    return sizes;
  }

  CoreCall& call_;
  std::size_t output_;
  std::size_t body_output_;
  std::vector<Tensor> parts_;
  /// Once a part has come on a device, this has them all instead.
  std::optional<DeviceStack> on_device_;
};

/// One for each of the node's outputs from `first` on. The body has `offset` more outputs before them.
inline std::vector<Collected> collect_from(CoreCall& call, std::size_t first, std::size_t offset = 0) {
  std::vector<Collected> collected;
  for (std::size_t output = first; output < call.outputs().size(); ++output) {
    collected.emplace_back(call, output, output + offset);
  }
  return collected;
}

/// Runs a body again and again, collects its results, and frees the strings that only earlier iterations used.
class Iterations {
 public:
  Iterations(CoreCall& call, Body& body, std::vector<Collected>& collected)
      : text_(call.workspace().text()), body_(body), collected_(collected) {}

  void run_one() {
    body_.run();
    for (Collected& output : collected_) {
      output.take_from(body_);
    }
    if (text_.bytes() > next_sweep_bytes_) {
      sweep_text();
    }
  }

 private:
  static constexpr std::size_t least_swept_bytes = std::size_t{64} << 10U;

  /// Marks and sweeps, as a garbage collector does. Waiting for the text to double keeps the total work linear.
  void sweep_text() {
    std::vector<const char*> live;
    const auto mark = [&](std::span<const Tensor> tensors) {
      for (const Tensor& tensor : tensors) {
        if (tensor.dtype() == DType::string) {
          std::ranges::transform(tensor.values<const tenon_string>(), std::back_inserter(live), &tenon_string::data);
        }
      }
    };
    for (const Value& output : body_.outputs()) {
      mark(tensors_in(output));
    }
    for (Collected& output : collected_) {
      mark(output.parts());
    }
    const std::size_t marked_bytes = live.size() * sizeof(tenon_string);
    text_.sweep(older_texts_, std::move(live));
    next_sweep_bytes_ = 2 * text_.bytes() + marked_bytes + least_swept_bytes;
  }

  TextPool& text_;
  Body& body_;
  std::vector<Collected>& collected_;
  /// These belong to the graphs around the body.
  std::size_t older_texts_ = text_.count();
  std::size_t next_sweep_bytes_ = text_.bytes() + least_swept_bytes;
};

}  // namespace tenon::flow
