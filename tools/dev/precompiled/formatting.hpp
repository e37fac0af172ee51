// What most sources of the core read.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "standard.hpp"
