#pragma once

#include <map>
#include <utility>
#include <vector>

#include "broker/access/authorizer.h"
#include "tests/support/protos.h"

namespace belfry {

// Time that passes only when the test says so.
class FakeScheduler final : public Scheduler {
 public:
  Now now() const override { return At(elapsed_); }
  void After(Duration delay, std::function<void()> task) override {
    tasks_.emplace(elapsed_ + delay, std::move(task));
  }

  void Pass(Duration time = {}) {
    const Duration end = elapsed_ + time;
    while (!tasks_.empty() && tasks_.begin()->first <= end) {
      const auto due = tasks_.extract(tasks_.begin());
      elapsed_ = due.key();
      due.mapped()();
    }
    elapsed_ = end;
  }

 private:
  Duration elapsed_{};
  std::multimap<Duration, std::function<void()>> tasks_;
};

// Answers when the test says so.
struct SlowAuthorizer final : Authorizer {
  struct Call {
    std::vector<Question> questions;
    Done done;
  };

  void Check(std::vector<Question> questions, Done done) override {
    calls.push_back({std::move(questions), std::move(done)});
  }

  // Ends one of the calls under way, with the same outcome for each of its questions.
  void Answer(const absl::StatusOr<Permission>& permission, int index = 0) {
    const Call call = std::move(calls.at(index));
    calls.erase(calls.begin() + index);
    if (!permission.ok()) return call.done(permission.status());
    call.done(std::vector(call.questions.size(), *permission));
  }

  std::vector<Call> calls;
};

}  // namespace belfry
