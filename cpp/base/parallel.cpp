#include "base/parallel.hpp"

#include <chrono>
#include <condition_variable>
#include <exception>

#include "base/shared_time.hpp"

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace likely {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kPollEvery = 50ms;
// Waking a sleeping thread costs as much as a short pass, so threads wait awake for this long.
constexpr auto kSpin = 200us;

struct Cancelled {};

struct Job {
  Index pieces;
  int workers;
  const std::function<void(Index, int)>& task;
  std::atomic<Index> next = 0;
  std::atomic<int> helping = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error = nullptr;

  // Call from a catch block.
  void fail() {
    if (!failed.exchange(true)) error = std::current_exception();
  }

  void work(int worker);
};

std::atomic<int> limit = 1;
std::atomic<Clock::rep> shared_ticks = 0;
void (*interrupt_hook)() = nullptr;
thread_local const Job* current_job = nullptr;
thread_local bool is_helper = false, is_alone = false;
thread_local Clock::time_point last_poll;

void Job::work(int worker) {
  const Job* outer = std::exchange(current_job, this);
  try {
    for (Index piece = next++; piece < pieces; piece = next++) {
      check_interrupt();
      task(piece, worker);
    }
  } catch (...) {
    fail();
  }
  current_job = outer;
}

template <class Condition>
bool spin_until(Condition condition) {
  const auto deadline = Clock::now() + kSpin;
  while (!condition()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

class Pool {
 public:
  // False if another loop holds the pool.
  bool try_run(Job& job) {
    if (taken_.exchange(true)) return false;
    const auto start = Clock::now();
    open(job);
    job.work(0);
    close(job);
    shared_ticks += (Clock::now() - start).count();
    taken_ = false;
    return true;
  }

 private:
  void open(Job& job) {
    {
      const std::lock_guard lock(mutex_);
      try {
        for (; helpers_ < job.workers - 1; ++helpers_) {
          std::thread(&Pool::serve, this, helpers_ + 1).detach();
        }
      } catch (const std::system_error&) {
        // The system has no more threads to give; those that exist do the work.
      }
      job_ = &job;
      ++generation_;
    }
    opened_.notify_all();
  }

  void close(Job& job) {
    std::unique_lock lock(mutex_);
    job_ = nullptr;
    lock.unlock();
    const auto idle = [&] { return job.helping == 0; };
    if (spin_until(idle)) return;
    for (lock.lock(); !finished_.wait_for(lock, kPollEvery, idle); lock.lock()) {
      lock.unlock();
      try {
        if (!job.failed) check_interrupt();
      } catch (...) {
        job.fail();
      }
    }
  }

  void serve(int worker) {
    is_helper = true;
    for (unsigned seen = 0;;) {
      const auto opened = [&] { return generation_ != seen; };
      spin_until(opened);
      std::unique_lock lock(mutex_);
      opened_.wait(lock, opened);
      seen = generation_;
      Job* job = job_;
      if (job == nullptr || worker >= job->workers) continue;
      ++job->helping;
      lock.unlock();
      job->work(worker);
      lock.lock();
      --job->helping;
      finished_.notify_one();
    }
  }

  std::atomic<bool> taken_ = false;
  std::atomic<unsigned> generation_ = 0;
  std::mutex mutex_;
  std::condition_variable opened_, finished_;
  Job* job_ = nullptr;
  int helpers_ = 0;
};

// Never destroyed, because its threads outlive main. A forked child has none of them, and may have
// inherited a locked mutex, so it starts a new pool.
Pool* pool = [] {
#if !defined(_WIN32)
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
  return new Pool;
}();

}  // namespace

void set_thread_limit(int value) { limit = value; }
int thread_limit() { return is_alone ? 1 : limit.load(); }
void work_alone() { is_alone = true; }
double shared_seconds() {
  return std::chrono::duration<double>(Clock::duration(shared_ticks.load())).count();
}
void set_interrupt_hook(void (*hook)()) { interrupt_hook = hook; }

void check_interrupt() {
  if (current_job != nullptr && current_job->failed) throw Cancelled{};
  if (is_helper || interrupt_hook == nullptr) return;
  const auto now = Clock::now();
  if (now - last_poll < kPollEvery) return;
  last_poll = now;
  interrupt_hook();
}

void parallel_for(Index pieces, int workers, const std::function<void(Index, int)>& task) {
  if (pieces > 1 && workers > 1) {
    Job job{pieces, workers, task};
    if (pool->try_run(job)) {
      if (job.error) std::rethrow_exception(job.error);
      return;
    }
  }
  for (Index piece = 0; piece < pieces; ++piece) {
    if (piece > 0) check_interrupt();
    task(piece, 0);
  }
}

}  // namespace likely
