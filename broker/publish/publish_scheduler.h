#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "absl/status/status.h"

namespace belfry {

// Where publishers wait while a gateway is at capacity. They take turns, so a flood from one of
// them slows the others by a step, not by its whole backlog.
class Intake {
 public:
  // Publishes a little. Returns true when the job is done, or false to be called again.
  using Step = std::function<bool()>;

  // Runs its argument later, after the thread has looked at its input.
  using Postpone = std::function<void(std::function<void()>)>;

  static constexpr size_t kMaxWaitingBytes = size_t{64} << 20;

  // These say whether a gateway or watcher here, and whether another broker, is at capacity.
  Intake(std::function<bool()> here, std::function<bool()> elsewhere)
      : here_(std::move(here)), elsewhere_(std::move(elsewhere)) {}

  // From now on a backlog is worked off 2 ms at a time, so that it holds up nothing else.
  void ShareThread(Postpone postpone) { postpone_ = std::move(postpone); }

  // Whether a publication should wait. A long step checks this as it goes.
  bool blocked() const { return here_() || elsewhere_(); }
  // The same for one from another broker. Two brokers would otherwise wait for each other.
  bool blocked_here() const { return here_(); }

  // Runs the job as far as the links allow, at once if they have room and no backlog has been
  // postponed. `bytes` is what it holds while it waits. Fails with ResourceExhausted, having run
  // nothing, if too much is waiting. A caller that bounds its own jobs passes 0 and is never
  // refused.
  absl::Status Submit(size_t bytes, Step step);

  // For what other brokers have published, which gets every second turn.
  void SubmitArrivals(Step step);

  // Call whenever the links may have gained room.
  void Resume();

 private:
  struct Job {
    size_t bytes;
    Step step;
  };

  std::function<bool()> here_;
  std::function<bool()> elsewhere_;
  Postpone postpone_;
  std::deque<Job> jobs_;
  std::deque<Job> arrivals_;
  bool arrivals_turn_ = false;
  size_t waiting_bytes_ = 0;
  bool running_ = false;  // Also while the backlog is postponed.
};

}  // namespace belfry
