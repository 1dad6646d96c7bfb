#include "gateway/session/pending_message.h"

#include "common/protocol/link_terms.h"
#include "gateway/jsonrpc/commands.h"
#include "gateway/jsonrpc/messages.h"
#include "gateway/session/user_backlogs.h"

namespace belfry {

void PendingMessage::AddCommand(std::string_view id, const v1::Command& command) {
  commands_.push_back({command.kind_case(), command.publish().binary(), command.publish().report(),
                       static_cast<uint32_t>(replies_.size()), std::string(id), command.topic()});
  replies_.emplace_back();
  bytes_ += UserBacklogs::kBytesPerRequest + id.size() + command.topic().size() +
            command.publish().event().size() + command.publish().body().size();
}

v1::Commands PendingMessage::ToResend() const {
  v1::Commands commands;
  commands.set_id(group_);
  for (const PendingCommand& asked : commands_) {
    v1::Command& command = *commands.add_commands();
    command.set_topic(asked.topic);
    if (asked.kind == v1::Command::kSubscribe) command.mutable_subscribe();
    if (asked.kind == v1::Command::kUnsubscribe) command.mutable_unsubscribe();
    if (asked.kind == v1::Command::kMembers) command.mutable_members();
  }
  return commands;
}

void PendingMessage::OnResult(const PendingCommand& asked, const v1::Result& result, Now now) {
  if (result.refusal() != v1::REFUSAL_UNSPECIFIED) {
    RpcErrorData data{.detail = result.detail()};
    if (asked.kind != v1::Command::kRefresh) data.topic = asked.topic;
    // A binary frame has no id, and hears only of failure.
    replies_[asked.slot] =
        ErrorReply(asked.binary ? "null" : asked.id, ErrorFor(result.refusal()), data);
    return;
  }
  if (!asked.report) return Succeed(asked, result);
  v1::Result so_far = result;
  so_far.mutable_published()->mutable_delivery()->set_unconfirmed(result.published().subscribers());
  Succeed(asked, so_far);
  ++reports_due_;
  deadline_ = now.steady + kAnswerTime + std::chrono::seconds(1);
}

void PendingMessage::OnReport(const v1::Report& report) {
  if (report.index() >= commands_.size()) return;
  v1::Result result;
  *result.mutable_published() = report.published();
  Succeed(commands_[report.index()], result);
  --reports_due_;
}

void PendingMessage::Succeed(const PendingCommand& asked, const v1::Result& result) {
  if (asked.id.empty()) return;
  replies_[asked.slot] = ResultReply(asked.id, ResultJson(asked.kind, asked.topic, result));
}

std::string PendingMessage::Reply() const {
  std::string joined;
  for (const std::string& reply : replies_) {
    if (!joined.empty() && !reply.empty()) joined += ',';
    joined += reply;
  }
  return batch_ && !joined.empty() ? '[' + joined + ']' : joined;
}

}  // namespace belfry
