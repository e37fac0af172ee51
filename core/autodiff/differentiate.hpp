// What the tape needs to go back through a run of a Program.
#pragma once

#include <cstddef>
#include <vector>

#include "tenon/program.hpp"

namespace tenon {

/// A Program that takes the inputs of `program` and then a seed for each result, and gives only the sources' gradients.
/// Sources and results are positions among the inputs and the outputs. `program` keeps the last few that were asked
/// for. Throws if a second run of it might differ from the first.
Program backward_program(const Program& program, const std::vector<std::size_t>& sources,
                         const std::vector<std::size_t>& results);

}  // namespace tenon
