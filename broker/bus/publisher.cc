#include "broker/bus/publisher.h"

#include <utility>

namespace belfry {

uint32_t Publisher::Count(Draft& draft) {
  v1::Publication& publication = draft.publication();
  const ConnectionId excluded{publication.excluded_gateway(), publication.excluded_connection()};
  publication.clear_topics();
  deliveries_.clear();
  uint32_t subscribers = 0;
  for (const Topic& topic : draft.topics) {
    const uint32_t sockets = Tally(topic, excluded);
    if (sockets > 0 && topic.kind != TopicKind::kAuthz) publication.add_topics(topic.name);
    subscribers += sockets;
  }
  return subscribers;
}

uint32_t Publisher::Tally(const Topic& topic, ConnectionId excluded) {
  uint32_t total = 0;
  const auto add = [&](uint64_t gateway, uint32_t sockets) {
    total += sockets;
    // Sockets hold their :authz topic, but its events stop here.
    if (sockets > 0 && topic.kind != TopicKind::kAuthz) deliveries_[gateway] += sockets;
  };
  const auto add_all = [&](const Registry::Audience& audience, bool has_excluded) {
    for (const auto [gateway, sockets] : audience.shares) {
      add(gateway, sockets - (has_excluded && gateway == excluded.gateway ? 1 : 0));
    }
  };
  if (topic.kind == TopicKind::kConnection) {
    const ConnectionId id = ConnectionId::Parse(topic.subject()).value_or(excluded);
    if (id != excluded && registry_.Find(id) != nullptr) add(id.gateway, 1);
    return total;
  }
  if (topic.automatic()) {
    const Registry::Audience& own = registry_.SocketsOf(topic.subject());
    add_all(own, own.members.contains(excluded));
  }
  add_all(registry_.Subscribers(topic.name),
          excluded.number != 0 && registry_.Holds(excluded, topic.name));
  return total;
}

Publisher::Sent Publisher::Send(Draft& draft, const Report& report) {
  ++published_;
  Sent sent{Count(draft), 0};
  for (const Topic& topic : draft.topics) watchers_.Offer(topic.name, draft.publication());
  if (report) {
    const auto finish = [report, subscribers = sent.subscribers](v1::Delivery delivery) {
      // What no gateway was asked about is the events on :authz, which have done their work.
      delivery.set_sent(subscribers - delivery.dropped() - delivery.gone() -
                        delivery.unconfirmed());
      v1::PublishResponse response;
      response.set_subscribers(subscribers);
      *response.mutable_delivery() = std::move(delivery);
      report(response);
    };
    if (deliveries_.empty()) {
      finish({});
    } else {
      sent.receipt = receipts_.Await(deliveries_, finish);
    }
  }
  if (deliveries_.empty()) return sent;
  draft.item.set_receipt(sent.receipt);
  ItemQueue::Encode(draft.item, encoded_);
  // A crowd can afford to enter a room slowly. Weighing its events more keeps fewer of them in
  // front of other topics' events.
  const uint64_t factor = draft.publication().presence() ? 5 : 1;
  for (const auto& [gateway, count] : deliveries_)
    downlinks_.Send(gateway, encoded_, factor * count);
  return sent;
}

void Publisher::Later(Draft draft, Report report) {
  held_.push_back({std::move(draft), std::move(report)});
}

void Publisher::SendHeld() {
  for (auto& [draft, report] : held_) Send(draft, report);
  held_.clear();
}

bool Publisher::Wanted(std::string_view topic) const {
  return !registry_.Subscribers(topic).shares.empty() || watchers_.Watched(topic);
}

void Publisher::AnnounceMembersChanged(const std::string& topic) {
  watchers_.AnnounceGap(topic);
  v1::Down item;
  item.set_members_changed(topic);
  for (const Registry::Share share : registry_.Subscribers(topic).shares) {
    downlinks_.Send({share.gateway, 0}, item);
  }
}

}  // namespace belfry
