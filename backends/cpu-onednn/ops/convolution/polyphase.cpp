// ConvTranspose along one axis as a plain convolution, which is also called sub-pixel convolution. Each of its windows
// gives `stride` neighbouring output pixels as its channels, so it writes the output where that lies.
#include <algorithm>
#include <vector>

#include "ops/convolution/direct.hpp"

namespace tenon::cpu::convolution {
namespace {

class Polyphase final : public Method {
 public:
  explicit Polyphase(const Problem& problem)
      : problem_(problem), width_(problem.windows.width), taps_(width_.kernel / width_.stride) {
    const Range kept{width_.pad_begin, width_.pad_begin + width_.output};
    const Range all{kept.begin / width_.stride, divide_up(kept.end, width_.stride)};
    const std::int64_t first_whole = divide_up(kept.begin, width_.stride);
    const Range whole{first_whole, std::max(first_whole, kept.end / width_.stride)};
    std::size_t direct_bytes = 0;
    for (const Range windows : {Range{all.begin, whole.begin}, whole, Range{whole.end, all.end}}) {
      if (windows.size() > 0) {
        const Range pixels{windows.begin * width_.stride - kept.begin, windows.end * width_.stride - kept.begin};
        pieces_.push_back({Direct(plain_problem(windows)), pixels});
        direct_bytes = std::max(direct_bytes, pieces_.back().direct.scratch_bytes());
      }
    }
    const std::int64_t window_floats = width_.stride * problem.outputs;
    bias_ = scratch_.add(window_floats + bias_slack);
    edge_addend_ = scratch_.add(window_floats);
    edge_output_ = scratch_.add(window_floats);
    direct_scratch_ = scratch_.add<std::byte>(static_cast<std::int64_t>(direct_bytes));
  }

  Packing packing() const override { return Packing::phases; }
  std::int64_t packed_floats() const override { return pieces_.front().direct.packed_floats(); }

  void pack(kit::Host host, const Filter& filter, float* packed) const override {
    const Filter by_phases = [&](std::int64_t column, std::span<float> row) {
      std::vector<float> of_tap(problem_.inputs);
      // A window's last input reaches its outputs through the kernel's first taps.
      for (std::int64_t tap = 0; tap < taps_; ++tap) {
        filter((taps_ - 1 - tap) * width_.stride * problem_.outputs + column, of_tap);
        for (std::int64_t input = 0; input < problem_.inputs; ++input) {
          row[input * taps_ + tap] = of_tap[input];
        }
      }
    };
    pieces_.front().direct.pack(host, by_phases, packed);
  }

  std::size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(kit::Host host, const Operands& operands) const override {
    float* const bias = bias_.in(operands.scratch);
    for (std::int64_t phase = 0; phase < width_.stride; ++phase) {
      std::copy_n(operands.weights.bias, problem_.outputs + bias_slack, bias + phase * problem_.outputs);
    }
    for (std::int64_t row = 0; row < problem_.windows.batch; ++row) {
      const std::int64_t offset = row * width_.output * problem_.outputs;
      const Operands of_row{operands.input + row * width_.input * problem_.inputs,
                            {operands.weights.packed, bias},
                            operands.addend + offset,
                            operands.output + offset,
                            operands.scratch};
      for (const Piece& piece : pieces_) {
        run_piece(host, piece, of_row);
      }
    }
  }

 private:
  /// The windows that lie wholly inside the output, or one that overhangs it.
  struct Piece {
    Direct direct;
    Range pixels;
  };

  Problem plain_problem(Range windows) const {
    const Axis width{
        .input = width_.input, .output = windows.size(), .kernel = taps_, .pad_begin = taps_ - 1 - windows.begin};
    return {.windows = {.width = width},
            .inputs = problem_.inputs,
            .outputs = width_.stride * problem_.outputs,
            .choice = problem_.choice,
            .epilogue = problem_.epilogue,
            .threads = problem_.threads};
  }

  void run_piece(kit::Host host, const Piece& piece, const Operands& row) const {
    const std::int64_t channels = problem_.outputs;
    const Range inside{std::max<std::int64_t>(piece.pixels.begin, 0), std::min(piece.pixels.end, width_.output)};
    const Source addend = row.addend + inside.begin * channels;
    const Target output = row.output + inside.begin * channels;
    std::byte* const scratch = direct_scratch_.in(row.scratch);
    if (inside.size() == piece.pixels.size()) {
      piece.direct.run(host, {row.input, row.weights, addend, output, scratch});
      return;
    }
    const std::int64_t skipped = (inside.begin - piece.pixels.begin) * channels;
    float* const edge_addend = addend ? edge_addend_.in(row.scratch) : nullptr;
    float* const edge_output = edge_output_.in(row.scratch);
    if (addend) {
      std::fill_n(edge_addend, piece.pixels.size() * channels, 0.0F);
      std::copy_n(addend.floats(), inside.size() * channels, edge_addend + skipped);
    }
    piece.direct.run(host, {row.input, row.weights, edge_addend, edge_output, scratch});
    std::copy_n(edge_output + skipped, inside.size() * channels, output.floats());
  }

  Problem problem_;
  Axis width_;
  std::int64_t taps_;  ///< Of the plain convolution.
  std::vector<Piece> pieces_;
  ScratchPlan scratch_;
  ScratchArray<float> bias_;
  ScratchArray<float> edge_addend_;
  ScratchArray<float> edge_output_;
  ScratchArray<std::byte> direct_scratch_;
};

}  // namespace

bool has_whole_phases(const Problem& problem) {
  // Each row reads all the weights, and so does each of its edges.
  constexpr std::int64_t shortest_row = 2 * rows_per_fetch;
  const auto& [batch, depth, height, width] = problem.windows;
  const auto is_absent = [](const Axis& axis) { return axis.is_identity() && axis.input == 1; };
  return problem.groups == 1 && problem.inputs >= Direct::few_channels && is_absent(depth) && is_absent(height) &&
         width.dilation == 1 && width.kernel % width.stride == 0 && width.input >= shortest_row;
}

std::unique_ptr<Method> polyphase_method(const Problem& problem) { return std::make_unique<Polyphase>(problem); }

}  // namespace tenon::cpu::convolution
