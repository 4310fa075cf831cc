// Parallel loops on one shared pool. Callers cut work by the shape of the data, never by the number
// of threads, so results are the same bits on any thread count.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/types.hpp"

namespace likely {

void set_thread_limit(int limit);
int thread_limit();
// Makes the limit 1 on this thread, for one of several that a caller already keeps busy.
void work_alone();

// The hook throws if the user has asked to stop. It only ever runs on a caller's own thread.
void set_interrupt_hook(void (*hook)());

// Throws if the work should stop. It costs a clock read: call it every few milliseconds at least.
void check_interrupt();

// Runs task(piece, worker) for each piece, handed out in rising order, with worker < workers.
// The first exception stops the loop and reaches the caller. When the pool is taken, by another
// caller or an enclosing loop, the caller works alone.
void parallel_for(Index pieces, int workers, const std::function<void(Index, int)>& task);

inline int workers_for(Index pieces) {
  return static_cast<int>(std::max<Index>(1, std::min<Index>(pieces, thread_limit())));
}

template <class Task>
void parallel_for(Index pieces, Task&& task) {
  parallel_for(pieces, workers_for(pieces), [&](Index piece, int) { task(piece); });
}

// For a piece of a loop, which may wait for what an earlier piece does.
template <class Condition>
void wait_until(Condition condition) {
  while (!condition()) {
    check_interrupt();
    std::this_thread::yield();
  }
}

// Adds work(piece, worker) with += in the order of the pieces, of which there is at least one.
// Only a few partial results exist at a time.
template <class Work>
auto ordered_sum(Index pieces, int workers, Work&& work) {
  using Result = decltype(work(Index{}, int{}));
  if (pieces == 1) return work(0, 0);
  const Index backlog = 2 * workers;
  std::vector<std::optional<Result>> waiting(backlog);
  std::optional<Result> total;
  std::atomic<Index> added = 0;
  std::mutex mutex;
  parallel_for(pieces, workers, [&](Index piece, int worker) {
    wait_until([&] { return piece < added + backlog; });
    Result part = work(piece, worker);
    const std::lock_guard lock(mutex);
    waiting[piece % backlog] = std::move(part);
    while (auto& next = waiting[added % backlog]) {
      if (total) {
        *total += *next;
      } else {
        total = std::move(next);
      }
      next.reset();
      ++added;
    }
  });
  return Result(std::move(*total));
}

}  // namespace likely
