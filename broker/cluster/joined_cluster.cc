#include "broker/cluster/cluster.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "broker/sockets/registry/listing.h"
#include "broker/services/queries.h"
#include "common/protocol/link_terms.h"

namespace belfry {
namespace {

using Lane = Mesh::Lane;

// How long a new broker waits for its peers before it serves without them.
constexpr int kStartTicks = 30;
// Without NATS, it waits only until they have read of its lease.
constexpr int kNoticedTicks = 4;
constexpr std::chrono::seconds kApartAfter{2};
// A peer waits up to kAnswerTime for a gateway.
constexpr Duration kQueryPatience = kAnswerTime + std::chrono::seconds(1);

// No topic appears in a subject, and no two installations have a broker in common.
std::string SubjectOf(BrokerId broker) { return fmt::format("belfry.{:016x}", broker); }

std::string TicketPrefixOf(BrokerId broker) { return fmt::format("{:08x}", broker >> 32); }

Gauge& PeersGauge(Metrics& metrics, const std::string& state) {
  return metrics.AddGauge("belfry_broker_peers", "Other brokers.", {{"state", state}});
}

}  // namespace

Cluster::Cluster(NatsOptions nats, ConnectionPool& pool, Loop& loop, Bus& bus, Metrics& metrics,
                 Lease::Options lease)
    : ClusterMember(pool, loop, bus, metrics, std::move(lease)),
      loop_(loop),
      bus_(bus),
      nats_(std::move(nats)),
      mesh_(
          id_,
          {[this](BrokerId to, std::string bytes) { nats_.Send(SubjectOf(to), std::move(bytes)); },
           [this] { return nats_.max_message_bytes(); }},
          *this, loop),
      interests_(mesh_, loop,
                 {[this](const Topic& topic) { bus_.publisher.AnnounceMissed(topic); },
                  [this](const std::string& room) { bus_.membership.ForgetRemote(room); }}),
      calls_(loop),
      reachable_gauge_(PeersGauge(metrics, "reachable")),
      unreachable_gauge_(PeersGauge(metrics, "unreachable")),
      losses_counter_(metrics.AddCounter("belfry_broker_peer_losses_total",
                                         "Sessions with other brokers that ended in a fault.")),
      received_counter_(metrics.AddCounter("belfry_broker_peer_publications_total",
                                           "Publications from other brokers.")) {
  metrics.AddReading("belfry_broker_nats_connected", "1 while it has a connection to NATS.",
                     [this] { return nats_.connected() ? 1 : 0; });
}

// Its own life.

void Cluster::Start(Hooks hooks) {
  const auto receive = [this](std::string envelope) {
    loop_.Post([this, envelope = std::move(envelope)] {
      if (!started_) return;
      mesh_.Receive(envelope);
      // Its credit counts from the mesh's flush, which is deferred already.
      loop_.Defer([this] { bus_.intake.Resume(); });
    });
  };
  const auto refused = [this, fatal = hooks.fatal](const absl::Status& why) {
    loop_.Post(std::bind_front(fatal, why));
  };
  nats_.Start(SubjectOf(id_), {receive, refused});
  ClusterMember::Start(std::move(hooks));
}

// A broker that NATS refuses must end without a lease, or its peers would announce a gap.
absl::Status Cluster::Hindrance() {
  ReviewNats();
  return nats_.connected() || apart_ || started_ ? absl::OkStatus()
                                                 : absl::UnavailableError("connecting to NATS");
}

void Cluster::ReviewNats() {
  if (nats_.connected()) connected_at_ = Clock::now();
  apart_ = Clock::now() - connected_at_ > kApartAfter;
}

void Cluster::OnLeased() {
  if (std::exchange(started_, true)) return;
  spdlog::info("this is broker {:016x}", id_);
  bus_.tickets.SetPrefix(TicketPrefixOf(id_));
  loop_.Every(Mesh::kTick, [this] { Tick(); });
}

void Cluster::OnRoster(const std::vector<BrokerId>& leased) {
  mesh_.SetLeased(leased);
  if (!joined_once_) mesh_.ForgetStrangers();
  has_roster_ = true;
  ReviewPeers();
}

void Cluster::Tick() {
  mesh_.Tick();
  interests_.Tick();
  ReviewNats();
  start_ticks_ += joined_once_ ? 0 : 1;
  ReviewPeers();
  const size_t reachable = mesh_.OpenPeers().size();
  reachable_gauge_.Set(static_cast<double>(reachable));
  unreachable_gauge_.Set(static_cast<double>(mesh_.Peers().size() - reachable));
  losses_counter_.Increment(static_cast<double>(mesh_.losses()) - losses_counter_.Value());
  received_counter_.Increment(static_cast<double>(std::exchange(received_, 0)));
}

void Cluster::ReviewPeers() {
  joined_once_ |=
      has_roster_ && (mesh_.whole() || start_ticks_ >= (apart_ ? kNoticedTicks : kStartTicks));
  if (joined_once_ && !log().current() && mesh_.OpenPeers().empty()) unheard_of_ = true;
  if (log().current() && std::exchange(unheard_of_, false)) OnMissed();
  ReviewReadiness();
}

bool Cluster::hears_peers() const {
  return !mesh_.Peers().empty() &&
         mesh_.last_heard() >= Clock::now() - Mesh::kSilentTicks * Mesh::kTick;
}

void Cluster::Close(bool drained) {
  if (drained) mesh_.SayFarewell();
  nats_.Stop();
  interests_.Clear();
  calls_.Clear();
  ClusterMember::Close(drained);
}

// What the bus asks for.

void Cluster::Want(const std::vector<Topic>& topics, Use use,
                   const std::function<void(Hold)>& ready) {
  for (const Topic& topic : topics) interests_.Retain(topic, use);
  const Hold hold(nullptr, [this, topics, use](void*) {
    for (const Topic& topic : topics) interests_.Release(topic, use);
  });
  interests_.Await(topics, use, [hold, ready] { ready(hold); });
}

Replicator::Demand Cluster::DemandFor(const Topic& topic) const {
  const uint64_t key = Interests::KeyOf(topic);
  Demand demand{.wanted = !mesh_.whole()};
  for (const auto& [peer, wishes] : interests_.peers()) {
    demand.wanted |= wishes.Has(key);
    demand.brokers += wishes.HasSocket(key) ? 1 : 0;
  }
  return demand;
}

void Cluster::Forward(Draft& draft, Duration patience, const OnReplies& report) {
  keys_.clear();
  for (const Topic& topic : draft.topics) keys_.push_back(Interests::KeyOf(topic));
  wanting_.clear();
  for (const auto& [peer, wishes] : interests_.peers()) {
    const auto wanted = std::bind_front(&Interests::Wishes::Has, &wishes);
    if (std::ranges::any_of(keys_, wanted)) wanting_.push_back(peer);
  }
  if (wanting_.empty()) {
    if (report) report({.partial = !mesh_.whole()});
    return;
  }
  outgoing_.set_call(report ? calls_.Begin(wanting_, !mesh_.whole(), patience, report) : 0);
  // The peer must give up first, or its count would be lost as well.
  outgoing_.set_patience_millis(report ? patience * 9 / 10 / std::chrono::milliseconds(1) : 0);
  v1::Publication& publication = *outgoing_.mutable_publication();
  publication.Swap(&draft.publication());
  for (const BrokerId peer : wanting_) {
    if (keys_.size() > 1 || peer == wanting_.front()) {
      const Interests::Wishes& wishes = interests_.peers().at(peer);
      publication.clear_topics();
      for (size_t i = 0; i < keys_.size(); ++i) {
        if (wishes.Has(keys_[i])) publication.add_topics(draft.topics[i].name);
      }
      ItemQueue::Encode(outgoing_, encoded_);
    }
    mesh_.Send(peer, Lane::kEvents, encoded_);
  }
  publication.Swap(&draft.publication());
}

void Cluster::TellMemberChange(const Topic& topic, const v1::MemberChange& change) {
  v1::PeerItem item;
  *item.mutable_member() = change;
  item.mutable_member()->set_topic(topic.name);
  SendToWanting(topic, item);
}

void Cluster::TellMembers(const std::string& topic) {
  loop_.Defer([this, topic] { SendToWanting({TopicKind::kNamespaced, topic}, RoomItem(topic)); });
}

void Cluster::TellLinked(const v1::GatewayHello& hello) {
  v1::PeerItem item;
  *item.mutable_linked() = hello;
  Broadcast(item);
}

void Cluster::TellGranted() {
  if (std::exchange(grant_untold_, true)) return;
  loop_.Defer([this] {
    grant_untold_ = false;
    v1::PeerItem item;
    item.set_granted(true);
    Broadcast(item);
  });
}

void Cluster::TellThrottled(const std::string& user, bool throttled) {
  v1::PeerItem item;
  item.mutable_throttled()->set_user(user);
  item.mutable_throttled()->set_throttled(throttled);
  Broadcast(item);
}

bool Cluster::ThrottledElsewhere(std::string_view user) const {
  return std::ranges::any_of(throttled_,
                             [&](const auto& entry) { return entry.second.contains(user); });
}

void Cluster::Ask(const v1::Query& query, const OnReplies& done) {
  Call(mesh_.OpenPeers(), /*partial=*/!mesh_.whole(), query, done);
}

void Cluster::BorrowTicket(const std::string& ticket,
                           const std::function<void(const absl::StatusOr<Hold>&)>& done) {
  if (!IsUuid(ticket) || bus_.tickets.Find(ticket, loop_.now()) != nullptr) return done(Hold());
  const std::vector<BrokerId> peers = mesh_.Peers();
  const auto minter = std::ranges::find(peers, ticket.substr(0, 8), TicketPrefixOf);
  if (minter == peers.end()) return done(Hold());
  const absl::Status unreachable = absl::UnavailableError("the ticket's broker does not answer");
  if (!mesh_.Lively(*minter)) return done(unreachable);

  v1::Query query;
  query.set_borrow_ticket(ticket);
  Call({*minter}, false, query, [=, this, minter = *minter](const Replies& answer) {
    if (answer.partial) return done(unreachable);
    if (!answer.replies.front().has_ticket()) return done(Hold());
    bus_.tickets.Adopt(answer.replies.front().ticket(), loop_.now());
    done(Hold(nullptr, [this, minter, ticket](void*) {
      loop_.Defer([this, minter, ticket] {
        std::optional<v1::LentTicket> unused = bus_.tickets.Lend(ticket, loop_.now());
        if (!unused) return;
        v1::PeerItem item;
        *item.mutable_returned() = *std::move(unused);
        mesh_.Send(minter, Lane::kControl, item);
      });
    }));
  });
}

// What peers say.

void Cluster::OnClosed(BrokerId peer) {
  interests_.OnClosed(peer);
  calls_.OnClosed(peer);
  bus_.membership.DropRemote(peer);
  if (const auto named = throttled_.extract(peer)) {
    for (const std::string& user : named.mapped()) {
      loop_.Defer([this, user] { bus_.commands.Resume(user); });
    }
  }
}

void Cluster::OnThrottled(BrokerId peer, const v1::Throttled& throttled) {
  StringSet& users = throttled_[peer];
  if (throttled.throttled()) {
    users.insert(throttled.user());
    return;
  }
  users.erase(throttled.user());
  if (users.empty()) throttled_.erase(peer);
  bus_.commands.Resume(throttled.user());
}

void Cluster::OnEventsWaiting() {
  if (std::exchange(events_submitted_, true)) return;
  bus_.intake.SubmitArrivals([this] {
    events_submitted_ = !mesh_.HandleEvents([this] { return !bus_.intake.blocked_here(); });
    return !events_submitted_;
  });
}

void Cluster::OnItem(BrokerId peer, v1::PeerItem& item) {
  switch (item.kind_case()) {
    case v1::PeerItem::kPublication:
      return OnPublication(peer, item);
    case v1::PeerItem::kWants:
      return OnWants(peer, item.wants());
    case v1::PeerItem::kConfirmed:
      return OnConfirmed(peer, item.confirmed());
    case v1::PeerItem::kRoomsSent:
      return interests_.OnRoomsSent(peer, item.rooms_sent());
    case v1::PeerItem::kLinked:
      return bus_.downlinks.Supersede(item.linked());
    case v1::PeerItem::kRoom:
      if (interests_.HasRoom(item.room().topic())) bus_.membership.OnRemoteRoom(peer, item.room());
      return;
    case v1::PeerItem::kMember:
      return OnMemberChange(peer, item.member());
    case v1::PeerItem::kQuery:
      return Answer(bus_, item.query(), std::bind_front(&Cluster::Reply, this, peer, item.call()));
    case v1::PeerItem::kReply:
      return calls_.OnReply(peer, item.call(), std::move(*item.mutable_reply()));
    case v1::PeerItem::kReadLog:
      return log().ReadSoon();
    case v1::PeerItem::kProgress:
      return log().OnProgress(peer, item.progress());
    case v1::PeerItem::kThrottled:
      return OnThrottled(peer, item.throttled());
    case v1::PeerItem::kGranted:
      return bus_.permits.Recheck({Fact::NothingLonger().Gone()});
    case v1::PeerItem::kReturned:
      return bus_.tickets.Adopt(item.returned(), loop_.now());
    case v1::PeerItem::KIND_NOT_SET:
      return;
  }
}

void Cluster::OnPublication(BrokerId peer, v1::PeerItem& item) {
  ++received_;
  arrived_.topics.clear();
  for (const std::string& name : item.publication().topics()) {
    absl::StatusOr<Topic> topic = bus_.rules.topics.Parse(name);
    if (topic.ok()) arrived_.topics.push_back(*std::move(topic));
  }
  arrived_.publication().Swap(item.mutable_publication());
  const auto report = [this, peer, call = item.call()](const v1::PublishResponse& published) {
    v1::Reply reply;
    *reply.mutable_published() = published;
    Reply(peer, call, std::move(reply));
  };
  const Downlinks::Charge charge(bus_.downlinks, arrived_.publication().sender().user());
  bus_.publisher.Deliver(arrived_, item.call() == 0 ? Publisher::Report() : report,
                         std::chrono::milliseconds(item.patience_millis()));
}

void Cluster::OnMemberChange(BrokerId peer, const v1::MemberChange& change) {
  if (!interests_.HasRoom(change.topic())) return;
  const Downlinks::Charge charge(bus_.downlinks, change.member().user());
  bus_.membership.OnRemoteChange(peer, {TopicKind::kNamespaced, change.topic()}, change);
}

void Cluster::OnWants(BrokerId peer, const v1::Wants& wants) {
  interests_.OnWants(peer, wants);
  for (const std::string& room : wants.rooms()) mesh_.Send(peer, Lane::kEvents, RoomItem(room));
  for (const BrokerId other : wants.peers()) mesh_.Meet(other);
  if (wants.id() == 0 && !wants.complete()) return;
  v1::PeerItem item;
  item.mutable_confirmed()->set_id(wants.id());
  item.mutable_confirmed()->set_complete(wants.complete());
  item.mutable_confirmed()->set_missed(wants.complete() && joined_once_);
  mesh_.Send(peer, Lane::kControl, item);
  if (wants.id() == 0 || wants.rooms().empty()) return;
  item.set_rooms_sent(wants.id());
  mesh_.Send(peer, Lane::kEvents, item);
}

void Cluster::OnConfirmed(BrokerId peer, const v1::WantsConfirmed& confirmed) {
  if (!confirmed.complete()) return interests_.OnConfirmed(peer, confirmed.id());
  if (confirmed.missed()) OnMissed();
  mesh_.MarkWhole(peer);
  ReviewPeers();
}

// Sending.

void Cluster::Call(const std::vector<BrokerId>& peers, bool partial, const v1::Query& query,
                   const OnReplies& done) {
  v1::PeerItem item;
  *item.mutable_query() = query;
  item.set_call(calls_.Begin(peers, partial, kQueryPatience, done));
  for (const BrokerId peer : peers) mesh_.Send(peer, Lane::kControl, item);
}

void Cluster::Reply(BrokerId peer, uint64_t call, v1::Reply reply) {
  v1::PeerItem item;
  item.set_call(call);
  *item.mutable_reply() = std::move(reply);
  mesh_.Send(peer, Lane::kControl, item);
}

void Cluster::Broadcast(const v1::PeerItem& item) {
  for (const BrokerId peer : mesh_.OpenPeers()) mesh_.Send(peer, Lane::kControl, item);
}

void Cluster::SendToWanting(const Topic& topic, const v1::PeerItem& item) {
  const uint64_t key = Interests::KeyOf(topic);
  for (const auto& [peer, wishes] : interests_.peers()) {
    if (wishes.Has(key)) mesh_.Send(peer, Lane::kEvents, item);
  }
}

v1::PeerItem Cluster::RoomItem(const std::string& topic) const {
  v1::PeerItem item;
  item.mutable_room()->set_topic(topic);
  for (const ConnectionId id : bus_.registry.Subscribers(topic).members) {
    *item.mutable_room()->add_members() = MemberOf(id, bus_.registry.Find(id)->who.user());
  }
  return item;
}

}  // namespace belfry
