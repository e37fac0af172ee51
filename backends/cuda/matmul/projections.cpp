// Three matmuls of one value by constant weights, such as the queries, keys and values of attention, as one product.
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "device/device.hpp"
#include "epilogue/epilogue.hpp"
#include "families.hpp"
#include "kernels/launch.hpp"
#include "kernels/repack.hpp"
#include "kernels/scratch_parts.hpp"
#include "matmul/product.hpp"

namespace tenon::cuda {
namespace projections {
namespace {

constexpr std::size_t count = 3;
/// The fusion's inputs are the value, the weights, and the biases, of which any may be omitted.
constexpr std::size_t first_weight = 1;
constexpr std::size_t first_bias = first_weight + count;
/// From here on each projection fills a card, and splitting one result would cost more than it saves.
constexpr std::int64_t many_rows = 2048;

/// The weights side by side, and likewise the biases if there are any.
struct Joined {
  DeviceMemory weight;
  DeviceMemory bias;
};

std::int64_t width_of_part(kit::Node layer, std::size_t part) { return layer.input(first_weight + part).size(1); }

std::int64_t joined_width(kit::Node layer) {
  return width_of_part(layer, 0) + width_of_part(layer, 1) + width_of_part(layer, 2);
}

/// Null if all three inputs are omitted. One that is omitted gives zeros.
DeviceMemory side_by_side(kit::Node layer, std::size_t first_input, std::int64_t rows, Device& device) {
  const DType dtype = layer.output().dtype();
  const std::size_t row_bytes = byte_size(dtype, joined_width(layer));
  std::vector<std::byte> joined;
  std::size_t start = 0;
  for (std::size_t part = 0; part < count; ++part) {
    const std::size_t bytes = byte_size(dtype, width_of_part(layer, part));
    if (const kit::Tensor input = layer.input(first_input + part)) {
      joined.resize(rows * row_bytes);
      const std::byte* elements = layer.constant_unaligned(input);
      for (std::int64_t row = 0; row < rows; ++row) {
        std::memcpy(&joined[row * row_bytes + start], elements + row * bytes, bytes);
      }
      layer.evict(input);
    }
    start += bytes;
  }
  return device.copy_of(joined);
}

Product product_of(const kit::Preparation& layer, const Matmul& matmul, bool has_bias) {
  const DType dtype = layer.output().dtype();
  const Precision precision = Backend::of(layer.backend()).precision;
  if (!has_bias) {
    return {layer, matmul, dtype, precision};
  }
  std::optional<Product> product = Product::with_bias(layer, matmul, dtype, precision);
  if (!product) {
    kit::unsupported("cuBLASLt adds no bias for these sizes");
  }
  return std::move(*product);
}

std::unique_ptr<kit::Prepared> prepare_together(const kit::Preparation& layer, kit::Sizes left, const Joined& joined) {
  const DType dtype = layer.output().dtype();
  const Integers shape{left[0], joined_width(layer)};
  const Product product =
      product_of(layer, describe_matmul(left, Integers{left[1], shape[1]}, false, false), joined.bias != nullptr);
  std::array<Repack, count> parts{};
  std::int64_t start = 0;
  for (std::size_t part = 0; part < count; ++part) {
    const kit::StridedView columns = view_of(shape).sliced(1, start, width_of_part(layer, part));
    parts[part] = plan_repack(columns, view_of(columns.shape));
    start += columns.shape[1];
  }
  ScratchParts scratch;
  const ScratchPart results = scratch.add(byte_size(dtype, kit::product(shape)));
  const ScratchPart workspace = scratch.add(product.workspace_bytes());
  scratch.request(layer);
  return kit::prepared([=, &joined](const kit::Call& call) {
    product.run(call,
                {address(call.input(0)), joined.weight.get(), results.in(call), workspace.in(call), joined.bias.get()});
    RepackJob split;
    for (std::size_t part = 0; part < count; ++part) {
      split.add(parts[part], {results.in(call), dtype}, target_of(call.output(part)));
    }
    launch_each(call, split);
  });
}

std::unique_ptr<kit::Prepared> prepare_apart(const kit::Preparation& layer, kit::Sizes left, const Joined& joined) {
  std::vector<Product> products;
  std::size_t workspace_bytes = 0;
  std::int64_t start = 0;
  for (std::size_t part = 0; part < count; ++part) {
    Matmul matmul = describe_matmul(left, layer.input(first_weight + part).shape(), false, false);
    matmul.a.column_stride = joined_width(layer);
    matmul.launches.front().a = start;
    start += width_of_part(layer, part);
    products.push_back(product_of(layer, matmul, static_cast<bool>(layer.input(first_bias + part))));
    workspace_bytes = std::max(workspace_bytes, products.back().workspace_bytes());
  }
  layer.request_scratch(workspace_bytes);
  return kit::prepared([products = std::move(products), &joined](const kit::Call& call) {
    for (std::size_t part = 0; part < count; ++part) {
      products[part].run(call, {address(call.input(0)), joined.weight.get(), address(call.output(part)),
                                scratch_of(call), address(call.input(first_bias + part))});
    }
  });
}

class JoinedKernel final : public kit::Kernel {
 public:
  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& layer) override {
    const std::int64_t depth = layer.input(first_weight).size(0);
    const Integers left{layer.input(0).count() / depth, depth};
    const bool is_apart = left[0] >= many_rows;
    for (std::size_t input = first_weight; input < (is_apart ? first_bias : first_bias + count); ++input) {
      if (layer.input(input)) {
        layer.skip_input(input);
      }
    }
    layer.describe(is_apart ? "cuBLASLt, three products" : "cuBLASLt, one product");
    Backend& backend = Backend::of(layer.backend());
    if (backend.is_ahead_of_time) {
      return planned_only();
    }
    Joined& joined = joined_[layer.device()];
    if (!joined.weight) {
      Device& device = backend.device(layer.device());
      joined.bias = side_by_side(layer, first_bias, 1, device);
      joined.weight = side_by_side(layer, first_weight, depth, device);
    }
    return is_apart ? prepare_apart(layer, left, joined) : prepare_together(layer, left, joined);
  }

 private:
  /// By device.
  std::map<std::uint32_t, Joined> joined_;
};

struct Projection {
  std::vector<kit::Node> members;
  kit::Tensor bias;
};

/// Nothing if the linear pass has more to gain, or if a weight that others read would be on the device twice.
std::optional<Projection> match_projection(const kit::Graph& graph, kit::Node node, kit::Tensor value) {
  if (!node.is("MatMul") || node.input(0) != value || !require_floating(node).empty()) {
    return std::nullopt;
  }
  const kit::Tensor weight = node.input(1);
  if (!weight.is_constant() || weight.rank() != 2 || weight.count() == 0 || graph.consumer_count(weight) > 1) {
    return std::nullopt;
  }
  Projection projection{{node}};
  const std::vector<kit::EpilogueStep> epilogue = kit::match_epilogue(graph, node.output(), -1);
  auto next = epilogue.begin();
  if (next != epilogue.end() && adds_bias(node, *next)) {
    projection.members.push_back(next->node());
    projection.bias = next++->operand;
  }
  const bool has_more =
      next != epilogue.end() && (next->adds_residual() || next->kind == kit::EpilogueStep::Kind::activation);
  return has_more || (projection.bias && !projection.bias.is_constant()) ? std::nullopt
                                                                         : std::optional(std::move(projection));
}

void fuse_readers(const kit::Graph& graph, kit::Tensor value) {
  kit::Fusion fusion{.name = "Projections", .inputs = std::vector<kit::Tensor>(first_bias + count)};
  fusion.inputs[0] = value;
  for (std::size_t reader = 0; reader < graph.consumer_count(value) && fusion.outputs.size() < count; ++reader) {
    if (const std::optional<Projection> projection = match_projection(graph, graph.consumer(value, reader), value)) {
      fusion.inputs[first_weight + fusion.outputs.size()] = projection->members.front().input(1);
      fusion.inputs[first_bias + fusion.outputs.size()] = projection->bias;
      fusion.outputs.push_back(projection->members.back().output());
      fusion.members.insert(fusion.members.end(), projection->members.begin(), projection->members.end());
    }
  }
  if (fusion.outputs.size() == count) {
    fusion.steps.create = [](kit::Node /*layer*/, void* /*backend*/) { return std::make_unique<JoinedKernel>(); };
    graph.fuse(std::move(fusion));
  }
}

}  // namespace
}  // namespace projections

void fuse_projections(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (node.is("MatMul")) {
      projections::fuse_readers(graph, node.input(0));
    }
  });
}

}  // namespace tenon::cuda
