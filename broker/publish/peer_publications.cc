#include "broker/publish/peer_publications.h"

#include <functional>
#include <utility>

namespace belfry {

PeerPublications::PeerPublications(const TopicRules& rules, Routing& routing,
                                   PublishScheduler& scheduler, Publisher& publisher,
                                   Downlinks& downlinks)
    : rules_(rules), publisher_(publisher), downlinks_(downlinks) {
  routing.ReceiveEvents({
      .deliver = std::bind_front(&PeerPublications::Deliver, this),
      .missed = std::bind_front(&Publisher::AnnouncePeerGap, &publisher),
      .missed_all = std::bind_front(&Publisher::AnnouncePeerGapOnAll, &publisher),
      .schedule = std::bind_front(&PublishScheduler::SubmitFromPeers, &scheduler),
      .has_room = [&scheduler] { return !scheduler.blocked_here(); },
      .uncongested = std::bind_front(&PublishScheduler::Resume, &scheduler),
  });
}

void PeerPublications::Deliver(v1::Publication& publication, Duration timeout,
                               const DeliveryReport& report) {
  draft_.topics.clear();
  for (const std::string& name : publication.topics()) {
    absl::StatusOr<Topic> topic = rules_.Parse(name);
    if (topic.ok()) draft_.topics.push_back(*std::move(topic));
  }
  draft_.publication().Swap(&publication);
  draft_.report = report;
  if (report) draft_.report_deadline = Clock::now() + timeout;
  const Downlinks::ChargeScope charge(downlinks_, draft_.publication().sender().user());
  publisher_.DeliverLocally(draft_);
}

}  // namespace belfry
