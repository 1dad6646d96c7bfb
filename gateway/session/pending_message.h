#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"

namespace belfry {

// One message from a client, while the parts of its one reply come together. A busy gateway has
// tens of thousands of these, so the usual one, a single request, owns no other memory.
class PendingMessage {
 public:
  // A request that the broker must answer. A publication's body is not kept.
  struct Call {
    v1::Command::KindCase kind;
    bool binary;
    bool report;
    uint32_t slot;
    std::string id;
    std::string topic;
  };
  using Calls = absl::InlinedVector<Call, 1>;

  PendingMessage(bool batch, uint64_t group, Time deadline)
      : batch_(batch), group_(group), deadline_(deadline) {}

  void AddAnswered(std::string reply) { replies_.push_back(std::move(reply)); }
  void AddCall(std::string_view id, const v1::Command& command);

  uint64_t group() const { return group_; }
  Time deadline() const { return deadline_; }
  // What it counts for in its user's backlog.
  size_t bytes() const { return bytes_; }
  const Calls& calls() const { return calls_; }
  bool subscribes() const {
    return std::ranges::count(calls_, v1::Command::kSubscribe, &Call::kind) > 0;
  }

  // The calls, for a new link. Publications and refreshes may have happened already, so each
  // becomes a command of no kind, which the broker refuses as unavailable.
  v1::Commands ToResend() const;

  // The result of a call. If it promises a report, the reply waits for OnReport.
  void OnResult(const Call& call, const v1::Result& result, Now now);
  void OnReport(const v1::Report& report);
  bool awaits_reports() const { return reports_due_ > 0; }

  // Empty if the client is owed none. A report that has not come is all unconfirmed.
  std::string Reply() const;

 private:
  void Succeed(const Call& call, const v1::Result& result);

  bool batch_;
  int reports_due_ = 0;
  size_t bytes_ = 0;
  uint64_t group_;
  Time deadline_;
  Calls calls_;
  absl::InlinedVector<std::string, 1> replies_;
};

}  // namespace belfry
