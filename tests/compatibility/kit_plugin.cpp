// A backend with operators of its own, written with the C++ kit.
#include <array>
#include <cstring>
#include <thread>

#include "tenon/kit/async.hpp"
#include "tenon/kit/broadcast.hpp"
#include "tenon/kit/compiler.hpp"
#include "tenon/kit/cuda.hpp"
#include "tenon/kit/definition.hpp"
#include "tenon/kit/gradient.hpp"
#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/pattern.hpp"
#include "tenon/kit/random.hpp"
#include "tenon/kit/small_float.hpp"
#include "tenon/kit/sparse.hpp"

namespace {

namespace kit = tenon::kit;
using tenon::DType;

// Blend: weight * a + b, with broadcasting.
void infer_blend(const kit::Rule& rule) { rule.set_shape(0, broadcast(rule.shape(0), rule.shape(1))); }

class Blend final : public kit::Kernel {
 public:
  explicit Blend(kit::Node node) : weight_(node.real("weight")) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    const kit::Broadcast<2> walk(node.output().shape(), {node.input(0).shape(), node.input(1).shape()});
    return kit::prepared([this, walk](const kit::Call& call) {
      const auto blend = [&](std::int64_t position, const auto& offsets, std::int64_t length) {
        for (std::int64_t index = 0; index < length; ++index) {
          call.output().data<float>()[position + index] =
              (weight_ * call.input(0).data<float>()[offsets[0] + (index * walk.step(0))]) +
              call.input(1).data<float>()[offsets[1] + (index * walk.step(1))];
        }
      };
      call.host().parallel_ranges(walk.count(), 1, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        walk.for_each_run(begin, end, blend);
      });
    });
  }

 private:
  float weight_;
};

// Halves: a list of even length as two rows, each element rounded to a narrow type.
void validate_halves(kit::Node node) {
  if (!tenon::dtype_from_name(node.text("through"))) {
    kit::invalid("there is no type ", node.text("through"));
  }
}

void infer_halves(const kit::Rule& rule) {
  const kit::Dim length = rule.require_rank("x", 0, 1)[0];
  rule.require_equal("the remainder", length % 2, 0);
  rule.require_at_least("the length", length, 2);
  rule.require_at_most("the length", length, 100);
  rule.set_shape(0, {2, max(min((length + length) * 1 - length, length) / 2, rule.number(0))});
  rule.set_dtype(0, DType::float32);
}

float rounded(float value, DType dtype) {
  switch (dtype) {
    case DType::float16: return kit::Float16(value);
    case DType::bfloat16: return kit::BFloat16(value);
    case DType::float8_e8m0:
      return static_cast<float>(
          kit::PowerOfTwo::decode(kit::PowerOfTwo::encode(value, kit::PowerOfTwo::Rounding::nearest, true)));
    default: break;
  }
  const kit::SmallFloat format = kit::SmallFloat::of(dtype);
  std::byte packed{};
  kit::store_packed(&packed, 0, tenon::bits_of(dtype), format.encode(value, true));
  return static_cast<float>(format.decode(kit::load_packed(&packed, 0, tenon::bits_of(dtype))));
}

void run_halves(const kit::Call& call) {
  std::thread([done = kit::Completion(call)]() mutable {
    std::move(done).finish([](const kit::Call& rest) {
      float* y = rest.output().data<float>();
      for (const float x : rest.input(0).elements<const float>()) {
        *y++ = rounded(x, *tenon::dtype_from_name(rest.node().text("through")));
      }
    });
  }).detach();
}

// Square has no kernel.
void decompose_square(const kit::Builder& builder, kit::Node node) {
  builder.replace(node.output(), builder.op("Pow", {node.input(0), builder.scalar(2.0, node.input(0).dtype())}));
}

void lower_square(const kit::SparseCall& call) {
  const kit::Components x = call.input(0);
  if (!x.is_csr()) {
    kit::unsupported("x is not CSR");
  }
  call.set_output(0, x.with(call.builder().op("Mul", {x.values, x.values})));
}

// Diary: one line of text for each call of its Context so far.
void run_diary(const kit::Call& call) {
  const std::int64_t count = ++*call.context_state<std::int64_t>();
  const double chance = kit::Random(call.random_key()).uniform(0);
  auto* lines = call.size_output(0, {&count, 1}).data<tenon_string>();
  for (std::int64_t line = 0; line < count; ++line) {
    lines[line] = call.store(kit::message("call ", line + 1, chance >= 0 && chance < 1 ? "" : " went wrong"));
  }
}

void rewrite_sub(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (!node.is("Sub")) {
      return;
    }
    const kit::Refusal refusal = graph.rewrite({node}, [&](const kit::Builder& builder) {
      builder.replace(node.output(),
                      builder.node("kit", "Blend", {node.input(1), node.input(0)}, {{"weight", -1.0F}})[0]);
    });
    graph.host().log(TENON_LOG_DEBUG, refusal);
  });
}

/// Two products by constants become one, whose factor is compiled.
std::unique_ptr<kit::Prepared> prepare_products(const kit::Preparation& fused) {
  const auto compile = [&fused] {
    float product = 1;
    for (std::size_t index = 0; index < fused.member_count(); ++index) {
      product *= fused.constant<float>(fused.member(index).input(1))[0];
    }
    std::vector<std::byte> blob(sizeof product);
    std::memcpy(blob.data(), &product, sizeof product);
    return blob;
  };
  float factor = 0;
  const auto load = [&factor](std::span<const std::byte> blob) { std::memcpy(&factor, blob.data(), sizeof factor); };
  kit::obtain_compiled(fused, {.variant = "products", .compile = compile, .load = load});
  fused.allow_in_place(0, 0);
  return kit::prepared([factor](const kit::Call& call) {
    for (std::int64_t index = 0; index < call.output().count(); ++index) {
      call.output().data<float>()[index] = factor * call.input(0).data<float>()[index];
    }
  });
}

void fuse_products(const kit::Graph& graph) {
  const auto by_constant = [](kit::Node node) { return node.input(1).is_constant() && node.input(1).count() == 1; };
  graph.for_each_node([&](kit::Node first) {
    const std::vector<kit::Node> chain = kit::match_chain(graph, first, {{"Mul", by_constant}, {"Mul", by_constant}});
    if (!chain.empty()) {
      graph.fuse(
          {"Products", chain, {first.input(0)}, kit::boundary_of(graph, chain).outputs, {.prepare = prepare_products}});
    }
  });
}

struct Backend : kit::Backend {
  Backend(kit::Host host, kit::Settings settings) {
    if (settings.number("level", 1) > 0 && !kit::is_ahead_of_time(host)) {
      add_pass("sub", rewrite_sub);
    }
    if (settings.flag("fuses", true)) {
      add_pass("products", fuse_products);
    }
  }
};

void fill(kit::Registry& registry) {
  registry.backend<Backend>();

  registry.add(kit::Definition("kit", "Blend", "a: T, b: T -> y: T where T: float")
                   .description("weight * a + b")
                   .attribute("weight", 0.5F)
                   .rule(infer_blend));
  registry.kernel({"kit", "Blend"},
                  {.supports = [](kit::Node node) -> kit::Refusal {
                     return node.output().dtype() == DType::float32 ? "" : "takes only float32";
                   },
                   .create = [](kit::Node node, void* /*backend*/) { return std::make_unique<Blend>(node); }});
  registry.add(kit::Gradient("kit", "Blend", [](const kit::Builder& builder, const kit::Backward& backward) {
    backward.give(0, builder.op("Mul", {backward.seed(), builder.scalar(backward.node().real("weight"))}));
    backward.give(1, backward.seed());
  }));

  registry.add(kit::Definition("kit", "Halves", "x: float32 -> y: float")
                   .required("through", TENON_ATTRIBUTE_STRING)
                   .optional("note", TENON_ATTRIBUTE_INTS)
                   .validator(validate_halves)
                   .rule(infer_halves));
  registry.kernel({"kit", "Halves"}, {.run = run_halves, .flags = TENON_KERNEL_ASYNC});

  registry.add(kit::Definition("kit", "Square", "x: T -> y: T where T: float").decomposition(decompose_square));
  registry.add(kit::SparseForm({"kit", "Square"}, lower_square));

  registry.add(kit::Definition("kit", "Diary", "x: any -> y: string").data_dependent().stateful().random());
  registry.kernel({"kit", "Diary"}, run_diary);
}

constexpr tenon_plugin plugin = kit::plugin<fill>("kit", "1.0", "Uses the kit");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
