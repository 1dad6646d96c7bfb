#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "belfry/v1/link.pb.h"
#include "common/base/clock.h"

namespace belfry {

// Collects the replies to the requests in one message from a client, which are sent together. A
// busy gateway has tens of thousands of these, so the usual one, with a single request, allocates
// no further memory.
class PendingMessage {
 public:
  // A request that the broker must answer. A publication's body is not kept.
  struct PendingCommand {
    v1::Command::KindCase kind;
    bool binary;
    bool report;
    uint32_t slot;  // The index of its reply among those of the message.
    std::string id;
    std::string topic;
  };
  using PendingCommands = absl::InlinedVector<PendingCommand, 1>;

  PendingMessage(bool batch, uint64_t group, Time deadline)
      : batch_(batch), group_(group), deadline_(deadline) {}

  // These add the message's next request: one that the gateway has answered itself, or one that has
  // become a command for the broker.
  void AddAnswered(std::string reply) { replies_.push_back(std::move(reply)); }
  void AddCommand(std::string_view id, const v1::Command& command);

  uint64_t group() const { return group_; }
  Time deadline() const { return deadline_; }
  // Returns what the message counts for in its user's backlog.
  size_t bytes() const { return bytes_; }
  const PendingCommands& commands() const { return commands_; }
  bool subscribes() const {
    return std::ranges::count(commands_, v1::Command::kSubscribe, &PendingCommand::kind) > 0;
  }

  // Returns the commands to send again on a new link. A publish or a refresh may already have taken
  // effect, so each becomes a command of no kind, which the broker refuses as unavailable.
  v1::Commands ToResend() const;

  // Records the result of a command. If the command asked for a report, the reply waits for
  // OnReport.
  void OnResult(const PendingCommand& asked, const v1::Result& result, Now now);
  void OnReport(const v1::Report& report);
  bool awaits_reports() const { return reports_due_ > 0; }

  // Returns the reply to the whole message, or an empty string if the client is owed none. Where a
  // report has not come, every delivery is given as unconfirmed.
  std::string Reply() const;

 private:
  void Succeed(const PendingCommand& asked, const v1::Result& result);

  bool batch_;
  int reports_due_ = 0;
  size_t bytes_ = 0;
  uint64_t group_;
  Time deadline_;
  PendingCommands commands_;
  absl::InlinedVector<std::string, 1> replies_;
};

}  // namespace belfry
