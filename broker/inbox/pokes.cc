#include "broker/inbox/pokes.h"

#include <utility>

namespace belfry {

void Pokes::Received(Transaction& tx, std::vector<std::string> users) {
  if (users.empty()) return;
  tx.AfterCommit([this, users = std::move(users)] {
    for (const std::string& user : users) Send(user, "notification_received");
  });
}

void Pokes::Changed(Transaction& tx, const std::string& user) {
  tx.AfterCommit([this, user] { Send(user, "notifications_changed"); });
}

void Pokes::Send(std::string_view user, std::string_view event) {
  Topic topic{TopicKind::kNotifications, NotificationsTopic(user)};
  if (!publisher_.HasSubscribers(topic)) return;
  Draft draft = Draft::Own(std::move(topic), event, "{}");
  publisher_.Publish(draft);
}

}  // namespace belfry
