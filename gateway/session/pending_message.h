#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/clock.h"

namespace belfry {

// One message from a client, while the parts of its one reply come together.
class PendingMessage {
 public:
  PendingMessage(bool batch, uint64_t group, Time deadline) : batch_(batch), deadline_(deadline) {
    commands_.set_id(group);
  }

  // A request that is answered already, and one that the broker must answer.
  void AddAnswered(std::string reply) { slots_.push_back({.reply = std::move(reply)}); }
  void AddCommand(std::string_view id, v1::Command command);

  const v1::Commands& commands() const { return commands_; }
  Time deadline() const { return deadline_; }

  // The commands, for the link. Sent again, they have no publications: those may have happened.
  v1::Commands TakeForLink();

  // The result of command `index`. If it promises a report, the reply waits for OnReport.
  void OnResult(int index, const v1::Result& result, Now now);
  void OnReport(const v1::Report& report);
  bool awaits_reports() const { return reports_due_ > 0; }

  // Empty if the client is owed none. A report that has not come is all unconfirmed.
  std::string Reply() const;

 private:
  struct Slot {
    std::string id;
    std::string reply;
  };

  bool batch_;
  bool sent_ = false;
  int reports_due_ = 0;
  Time deadline_;
  std::vector<Slot> slots_;
  v1::Commands commands_;
  std::vector<size_t> slot_of_command_;
};

}  // namespace belfry
