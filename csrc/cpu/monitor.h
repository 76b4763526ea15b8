// Lets Python see the progress of a long call, and stop it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace rcf::cpu {

// What the other threads throw once one has failed.
struct Stopped {};

class Monitor {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  const std::function<void(double)> report_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point due_ = Clock::now() + kInterval;
  std::atomic<double> done_ = 0;
  std::atomic<bool> stopped_ = false;

 public:
  // `report` gets the share of the work that is done, on the caller's thread. It may throw.
  explicit Monitor(std::function<void(double)> report = [](double) {})
      : report_(std::move(report)) {}

  void advance(double share) {
    done_ += share;
    poll();
  }

  void poll() {
    if (stopped_) throw Stopped{};
    if (std::this_thread::get_id() != caller_ || Clock::now() < due_) return;
    try {
      report_(done_);
    } catch (...) {
      stopped_ = true;
      throw;
    }
    due_ = Clock::now() + kInterval;
  }
};

}  // namespace rcf::cpu
