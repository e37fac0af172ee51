// The probabilities of classes from those of their pairs, as tenon.PairwiseCoupling defines them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

namespace tenon::kit {

/// The second method of Wu, Lin and Weng: coordinate descent on p'Qp, where p sums to 1. It stops where libsvm does,
/// well short of the minimum, since that is what a model's users expect. One thread at a time.
class PairwiseCoupling {
 public:
  explicit PairwiseCoupling(std::size_t classes) : classes_(classes), matrix_(classes * classes), gradient_(classes) {}

  void solve(const float* odds, float* probabilities) {
    constexpr int most_rounds = 100;
    const float tolerance = 0.005F / static_cast<float>(classes_);
    const std::span<float> estimate(probabilities, classes_);
    fill_matrix(odds);
    std::fill(estimate.begin(), estimate.end(), 1 / static_cast<float>(classes_));
    for (int round = 0; round < most_rounds; ++round) {
      for (std::size_t row = 0; row < classes_; ++row) {
        gradient_[row] = std::inner_product(estimate.begin(), estimate.end(), &matrix_[row * classes_], 0.0F);
      }
      float loss = std::inner_product(estimate.begin(), estimate.end(), gradient_.begin(), 0.0F);
      const auto is_settled = [&](float slope) { return std::abs(slope - loss) < tolerance; };
      if (std::all_of(gradient_.begin(), gradient_.end(), is_settled)) {
        return;
      }
      for (std::size_t coordinate = 0; coordinate < classes_; ++coordinate) {
        loss = descend(coordinate, loss, estimate);
      }
    }
  }

 private:
  void fill_matrix(const float* odds) {
    std::fill(matrix_.begin(), matrix_.end(), 0.0F);
    for (std::size_t first = 0; first < classes_; ++first) {
      for (std::size_t second = first + 1; second < classes_; ++second) {
        const float wins = *odds++;
        const float loses = 1 - wins;
        matrix_[first * (classes_ + 1)] += loses * loses;
        matrix_[second * (classes_ + 1)] += wins * wins;
        matrix_[(first * classes_) + second] = matrix_[(second * classes_) + first] = -wins * loses;
      }
    }
  }

  /// Moves one coordinate, scales all back to a sum of 1, and returns the new loss.
  float descend(std::size_t coordinate, float loss, std::span<float> estimate) {
    const float* const row = &matrix_[coordinate * classes_];
    const float slope = gradient_[coordinate];
    const float step = (loss - slope) / row[coordinate];
    const float scale = 1 / (1 + step);
    estimate[coordinate] += step;
    for (std::size_t other = 0; other < classes_; ++other) {
      gradient_[other] = (gradient_[other] + (step * row[other])) * scale;
      estimate[other] *= scale;
    }
    return (loss + (step * ((step * row[coordinate]) + (2 * slope)))) * scale * scale;
  }

  std::size_t classes_;
  std::vector<float> matrix_;
  std::vector<float> gradient_;
};

}  // namespace tenon::kit
