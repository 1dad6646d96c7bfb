#include "gateway/session/pending_message.h"

#include "common/wire.h"
#include "gateway/session/requests.h"

namespace belfry {

void PendingMessage::AddCommand(std::string_view id, v1::Command command) {
  slot_of_command_.push_back(slots_.size());
  slots_.push_back({std::string(id)});
  *commands_.add_commands() = std::move(command);
}

v1::Commands PendingMessage::TakeForLink() {
  v1::Commands taken;
  taken.set_id(commands_.id());
  for (v1::Command& command : *commands_.mutable_commands()) {
    v1::Command& copy = *taken.add_commands();
    if (!command.has_publish()) {
      copy = command;
    } else if (!sent_) {
      std::string body;
      body.swap(*command.mutable_publish()->mutable_body());
      copy = command;
      copy.mutable_publish()->set_body(std::move(body));
    }
  }
  sent_ = true;
  return taken;
}

void PendingMessage::OnResult(int index, const v1::Result& result, Now now) {
  const v1::Command& command = commands_.commands(index);
  Slot& slot = slots_[slot_of_command_[index]];
  if (result.refusal() != v1::REFUSAL_UNSPECIFIED) {
    // A binary frame has no id, and hears only of failure.
    slot.reply = ErrorReply(command.publish().binary() ? "null" : slot.id,
                            ErrorFor(result.refusal()), {command.topic(), result.detail()});
  } else if (command.publish().report()) {
    v1::Result so_far = result;
    so_far.mutable_published()->mutable_delivery()->set_unconfirmed(
        result.published().subscribers());
    slot.reply = ResultReply(slot.id, ResultJson(command, so_far));
    ++reports_due_;
    deadline_ = now.steady + kAnswerTime + std::chrono::seconds(1);
  } else if (!slot.id.empty()) {
    slot.reply = ResultReply(slot.id, ResultJson(command, result));
  }
}

void PendingMessage::OnReport(const v1::Report& report) {
  if (report.index() >= slot_of_command_.size()) return;
  v1::Result result;
  *result.mutable_published() = report.published();
  Slot& slot = slots_[slot_of_command_[report.index()]];
  slot.reply = ResultReply(
      slot.id, ResultJson(commands_.commands(static_cast<int>(report.index())), result));
  --reports_due_;
}

std::string PendingMessage::Reply() const {
  std::string replies;
  for (const Slot& slot : slots_) {
    if (!replies.empty() && !slot.reply.empty()) replies += ',';
    replies += slot.reply;
  }
  return batch_ && !replies.empty() ? '[' + replies + ']' : replies;
}

}  // namespace belfry
