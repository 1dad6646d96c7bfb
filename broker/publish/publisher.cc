#include "broker/publish/publisher.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

void AddReport(v1::PublishResponse& sum, const v1::PublishResponse& more) {
  sum.set_subscribers(sum.subscribers() + more.subscribers());
  v1::Delivery& delivery = *sum.mutable_delivery();
  delivery.set_sent(delivery.sent() + more.delivery().sent());
  delivery.set_dropped(delivery.dropped() + more.delivery().dropped());
  delivery.set_gone(delivery.gone() + more.delivery().gone());
  delivery.set_unconfirmed(delivery.unconfirmed() + more.delivery().unconfirmed());
}

struct ReportParts {
  DeliveryReport own;
  Peers::OnReplies others;
};

// Makes callbacks for this broker's report and for its peers'. `report` gets the sum of the two.
ReportParts SumOfTwo(const DeliveryReport& report) {
  struct Sum {
    v1::PublishResponse response;
    int open = 2;
  };
  const auto sum = std::make_shared<Sum>();
  return {[sum, report](const v1::PublishResponse& own) {
            AddReport(sum->response, own);
            if (--sum->open == 0) report(sum->response);
          },
          [sum, report](const Peers::Replies& others) {
            for (const v1::Reply& reply : others.replies)
              AddReport(sum->response, reply.published());
            if (others.partial) sum->response.set_partial(true);
            if (--sum->open == 0) report(sum->response);
          }};
}

}  // namespace

uint32_t Publisher::ResolveRecipients(Draft& draft) {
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
    for (const auto [gateway, sockets] : audience.by_gateway) {
      add(gateway, sockets - (has_excluded && gateway == excluded.gateway ? 1 : 0));
    }
  };
  if (topic.kind == TopicKind::kConnection) {
    const ConnectionId id = ConnectionId::Parse(topic.subject()).value_or(excluded);
    if (id != excluded && parts_.registry.Find(id) != nullptr) add(id.gateway, 1);
    return total;
  }
  if (topic.automatic()) {
    const Registry::Audience& own = parts_.registry.SocketsOf(topic.subject());
    add_all(own, own.members.contains(excluded));
  }
  add_all(parts_.registry.Subscribers(topic.name),
          excluded.number != 0 && parts_.registry.Holds(excluded, topic.name));
  return total;
}

v1::PublishResponse Publisher::Estimate(const Draft& draft, uint32_t count) const {
  v1::PublishResponse response;
  response.set_subscribers(count);
  for (const Topic& topic : draft.topics) {
    const auto [wanted, brokers] = parts_.routing.DemandFor(topic);
    response.set_subscribers(response.subscribers() + brokers);
    if (wanted) response.set_partial(true);
  }
  return response;
}

uint32_t Publisher::Publish(Draft& draft) {
  if (parts_.origin != 0) {
    draft.publication().set_origin(parts_.origin);
    draft.publication().set_sequence(published_ + 1);
  }
  const auto [own, others] = draft.report ? SumOfTwo(draft.report) : ReportParts();
  const uint32_t subscribers = Deliver(draft, own);
  parts_.routing.Forward(draft.topics, draft.publication(), ReportTimeout(draft), others);
  return subscribers;
}

Duration Publisher::ReportTimeout(const Draft& draft) const {
  if (!draft.report) return kAnswerTime;
  return std::clamp<Duration>(draft.report_deadline - parts_.clock.now().steady, {}, kAnswerTime);
}

uint64_t Publisher::AwaitReceipts(uint32_t subscribers, const DeliveryReport& report,
                                  Duration timeout) {
  const auto finish = [report, subscribers](v1::Delivery delivery) {
    // Events on :authz topics go to no gateway, and count as sent, since they have done their work.
    delivery.set_sent(subscribers - delivery.dropped() - delivery.gone() - delivery.unconfirmed());
    v1::PublishResponse response;
    response.set_subscribers(subscribers);
    *response.mutable_delivery() = std::move(delivery);
    report(response);
  };
  if (deliveries_.empty()) {
    finish({});
    return 0;
  }
  const uint64_t receipt = parts_.receipts.Await(deliveries_, finish);
  if (timeout < kAnswerTime) {
    parts_.clock.After(timeout, [this, receipt] { parts_.receipts.Expire(receipt); });
  }
  return receipt;
}

uint32_t Publisher::Deliver(Draft& draft, const DeliveryReport& report) {
  ++published_;
  const uint32_t subscribers = ResolveRecipients(draft);
  for (const Topic& topic : draft.topics) parts_.watchers.Offer(topic.name, draft.publication());
  draft.item.set_receipt(report ? AwaitReceipts(subscribers, report, ReportTimeout(draft)) : 0);
  if (deliveries_.empty()) return subscribers;
  ItemQueue::Encode(draft.item, encoded_);
  // A crowd can afford to enter a room slowly. Weighing its events more keeps fewer of them in
  // front of other topics' events.
  const uint64_t factor = draft.publication().presence() ? 10 : 1;
  for (const auto& [gateway, count] : deliveries_) {
    parts_.downlinks.Send(gateway, encoded_, factor * count);
  }
  return subscribers;
}

bool Publisher::HasSubscribers(const Topic& topic) const {
  return !parts_.registry.Subscribers(topic.name).by_gateway.empty() ||
         (topic.automatic() && !parts_.registry.SocketsOf(topic.subject()).by_gateway.empty()) ||
         parts_.watchers.Watched(topic.name) || parts_.routing.DemandFor(topic).wanted;
}

void Publisher::AnnounceMembersChanged(const std::string& topic) {
  v1::Down item;
  item.set_members_changed(topic);
  SendGap({TopicKind::kNamespaced, topic}, item);
}

void Publisher::AnnouncePeerGap(const Topic& topic) {
  v1::Down item;
  item.set_missed(topic.name);
  SendGap(topic, item);
}

void Publisher::AnnouncePeerGapOnAll() {
  parts_.watchers.AnnounceGaps();
  v1::Down item;
  item.set_missed("");
  parts_.downlinks.SendToAll(item);
}

void Publisher::SendGap(const Topic& topic, v1::Down& item) {
  parts_.watchers.AnnounceGap(topic.name);
  deliveries_.clear();
  Tally(topic, {});
  for (const auto& [gateway, count] : deliveries_) parts_.downlinks.Send({gateway, 0}, item);
}

}  // namespace belfry
