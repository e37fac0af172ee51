// A graph compiler as a backend. The host hands it the largest regions of the nodes that it accepts, and caches one
// blob for each, whatever the sizes. This one compiles activations to a list of instructions, which it interprets.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tenon/kit/onnx_files.hpp"
#include "tenon/kit/registry.hpp"

namespace {

using namespace tenon;

/// Appends a value, which is an earlier one with its negative elements scaled. The first values are the inputs.
struct Instruction {
  std::int32_t source;
  float slope;
  std::int32_t output;  ///< Which of the region's outputs the value is, or -1.
};

/// A compiler that reads ONNX starts from kit::onnx_bytes(region), or from the file of kit::save_onnx.
std::vector<std::byte> compile(kit::Node region) {
  std::vector<kit::Tensor> values;
  values.reserve(region.input_count());
  for (std::size_t index = 0; index < region.input_count(); ++index) {
    values.push_back(region.input(index));
  }
  std::vector<Instruction> code;
  for (std::size_t index = 0; index < region.member_count(); ++index) {
    const kit::Node member = region.member(index);
    const auto source = std::ranges::find(values, member.input(0));
    if (source == values.end()) {
      kit::unsupported("the region reads a constant");
    }
    code.push_back(
        {static_cast<std::int32_t>(source - values.begin()), member.is("Abs") ? -1 : member.real("alpha"), -1});
    for (std::size_t output = 0; output < region.output_count(); ++output) {
      code.back().output = region.output(output) == member.output() ? static_cast<int>(output) : code.back().output;
    }
    values.push_back(member.output());
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(code));
  return {bytes.begin(), bytes.end()};
}

void run(const std::vector<Instruction>& code, const kit::Call& call) {
  std::vector<std::vector<float>> values;
  for (std::size_t index = 0; index < call.input_count(); ++index) {
    const std::span<const float> elements = call.input(index).elements<const float>();
    values.emplace_back(elements.begin(), elements.end());
  }
  for (const Instruction& instruction : code) {
    std::vector<float> result = values[instruction.source];
    for (float& element : result) {
      element = std::signbit(element) ? element * instruction.slope : element;
    }
    if (instruction.output >= 0) {
      std::ranges::copy(result, call.output(instruction.output).data<float>());
    }
    values.push_back(std::move(result));
  }
}

class Compiler : public kit::RegionBackend {
 public:
  static constexpr std::int64_t opset = 17;

  Compiler(kit::Host /*host*/, kit::Settings settings) : RegionBackend(opset), dump_folder_(settings.text("dump")) {}

  /// The reason shows in `tenon plan`.
  kit::Refusal refusal_of(kit::Node node) const override {
    const bool is_known = node.is("LeakyRelu") || node.is("Abs");
    return is_known && node.output().dtype() == DType::float32 ? "" : "it compiles only float32 LeakyRelu and Abs";
  }

  Preparer create(kit::Node region) const override {
    if (dump_folder_) {
      kit::save_onnx(region, std::filesystem::path(*dump_folder_) / kit::message("region", dumped_++, ".onnx"));
    }
    const auto code = std::make_shared<std::vector<Instruction>>();
    const auto load = [&](std::span<const std::byte> blob) {
      code->resize(blob.size() / sizeof(Instruction));
      std::memcpy(code->data(), blob.data(), code->size() * sizeof(Instruction));
    };
    // Change the variant whenever the same region would compile to another blob.
    kit::obtain_compiled(region, {.variant = "1", .compile = [&] { return compile(region); }, .load = load});
    return [code](const kit::Preparation& /*sizes*/) {
      return kit::prepared([code](const kit::Call& call) { run(*code, call); });
    };
  }

 private:
  std::optional<std::string> dump_folder_;
  mutable std::atomic<int> dumped_ = 0;
};

void fill(kit::Registry& registry) { registry.backend<Compiler>(); }
constexpr tenon_plugin plugin = kit::plugin<fill>("toycompiler", "1.0", "A backend that compiles regions");

}  // namespace

TENON_EXPORT_PLUGIN(plugin)
