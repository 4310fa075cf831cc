// For the benchmarks, which report the share of a call that runs on one thread.
#pragma once

namespace likely {

// The seconds so far in loops that the pool of threads shared.
double shared_seconds();

}  // namespace likely
