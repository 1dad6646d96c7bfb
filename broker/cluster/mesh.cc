// The rules:
//
// 1. A session has an epoch. Whoever finds a fault starts a higher one, and the other side follows.
//    Envelopes of a lower one are ignored. A session opens once each side has heard the other.
// 2. Every envelope, a heartbeat too, says how many parts came before it. Any other number is a
//    fault, and so is a silence of 2 s. Nothing is ever sent twice.
// 3. A lane is sent at most a window ahead of what the peer has finished with. Publishers wait for
//    a lively peer whose window is full, and for no other.
// 4. A peer's loss is announced when it is whole again. If that takes 10 s, it is announced then
//    and every minute. It is also announced when the peer has neither a lease nor a voice, and is
//    forgotten. A farewell ends a session without a loss.
//
// Counting ticks, not time, means that a broker which was itself frozen blames no peer.

#include "broker/cluster/mesh.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace belfry {
namespace {

// NATS drops a client that is 64 MB behind, which leaves room for a burst from many peers at once.
constexpr uint64_t kWindow = uint64_t{2} << 20;
constexpr size_t kMaxQueuedBytes = size_t{256} << 20;
constexpr size_t kEnvelopeBytes = 128;  // Beyond its part.
constexpr int kEventsPerTurn = 256;

constexpr int kTicksPerBeat = 2;
constexpr int kLivelyTicks = 6;
constexpr int kForgetTicks = 30;
constexpr int kFirstNoticeTicks = 100;
constexpr int kNoticeEveryTicks = 600;

constexpr size_t Index(Mesh::Lane lane) { return static_cast<size_t>(lane); }

}  // namespace

void Mesh::SetLeased(const std::vector<BrokerId>& brokers) {
  for (auto& [id, peer] : peers_) peer.leased = false;
  for (const BrokerId id : brokers) {
    if (id != self_) Find(id).leased = true;
  }
}

void Mesh::ForgetStrangers() {
  std::erase_if(peers_, [](const auto& entry) {
    return !entry.second.leased && !entry.second.session.heard;
  });
  Review();
}

void Mesh::Meet(BrokerId broker) {
  if (broker != self_) Find(broker);
}

Mesh::Peer& Mesh::Find(BrokerId id) {
  const auto [place, added] = peers_.try_emplace(id);
  if (added) {
    // An epoch that it has never had with this peer, which it may have known and forgotten.
    place->second.session.epoch = ++last_epoch_;
    Post(id, place->second.session, {});
    Review();
  }
  return place->second;
}

// Receiving.

void Mesh::Receive(const std::string& envelope) {
  v1::Envelope received;
  if (!received.ParseFromString(envelope) || received.from() == 0 || received.from() == self_ ||
      received.finished_size() < 2 || received.lane() > 1) {
    return;
  }
  const BrokerId id = received.from();
  Peer& peer = Find(id);
  Session& session = peer.session;
  if (session.farewell || received.epoch() < session.epoch) return;
  if (received.epoch() > session.epoch) Restart(id, peer, received.epoch(), "it has started anew");
  peer.silent_ticks = 0;
  last_heard_ = scheduler_.now().steady;
  if (received.number() != session.parts_received) {
    Restart(id, peer, last_epoch_ + 1, "a message from it was lost");
    return Post(id, session, {});
  }

  const bool opens = !session.open && received.hears();
  if (!std::exchange(session.heard, true) || opens) Post(id, session, {});
  if (opens) {
    session.open = true;
    listener_.OnOpened(id);
  }
  for (size_t lane = 0; lane < session.lanes.size(); ++lane) {
    session.lanes.at(lane).credited = received.finished(static_cast<int>(lane));
  }
  if (!received.part().empty()) ReceivePart(id, peer, received);
  if (received.farewell() && session.whole) {
    spdlog::info("broker {:016x} has left", id);
    session.farewell = true;
    if (session.arrivals.empty()) Close(id, session);
  }
  FlushSoon();
}

void Mesh::ReceivePart(BrokerId id, Peer& peer, v1::Envelope& envelope) {
  Session& session = peer.session;
  ++session.parts_received;
  session.pieces.empty() ? session.pieces.swap(*envelope.mutable_part())
                         : void(session.pieces += envelope.part());
  if (envelope.more()) return;
  Arrival arrival{.bytes = session.pieces.size()};
  if (!arrival.batch.ParseFromString(std::exchange(session.pieces, {}))) {
    return Restart(id, peer, last_epoch_ + 1, "a message from it was malformed");
  }
  if (envelope.lane() == Index(Lane::kEvents)) {
    session.arrivals.push_back(std::move(arrival));
    return listener_.OnEventsWaiting();
  }
  session.lanes[Index(Lane::kControl)].finished += arrival.bytes;
  for (v1::PeerItem& item : *arrival.batch.mutable_items()) listener_.OnItem(id, item);
}

bool Mesh::HandleEvents(absl::FunctionRef<bool()> may_go_on) {
  // A session's events follow the gap for what was lost before it.
  const auto waiting = [](const auto& entry) {
    return entry.second.session.whole && !entry.second.session.arrivals.empty();
  };
  auto next = std::find_if(peers_.upper_bound(last_served_), peers_.end(), waiting);
  if (next == peers_.end()) next = std::ranges::find_if(peers_, waiting);
  if (next == peers_.end()) return true;

  last_served_ = next->first;
  Session& session = next->second.session;
  Arrival& arrival = session.arrivals.front();
  const int end = std::min(arrival.next + kEventsPerTurn, arrival.batch.items_size());
  while (arrival.next < end && may_go_on()) {
    listener_.OnItem(next->first, *arrival.batch.mutable_items(arrival.next++));
  }
  if (arrival.next < arrival.batch.items_size()) return false;
  session.lanes[Index(Lane::kEvents)].finished += arrival.bytes;
  session.arrivals.pop_front();
  if (session.farewell && session.arrivals.empty()) Close(next->first, session);
  FlushSoon();
  return std::ranges::none_of(peers_, waiting);
}

// Sending.

void Mesh::Send(BrokerId to, Lane lane, const v1::PeerItem& item) {
  ItemQueue::Encode(item, scratch_);
  Send(to, lane, scratch_);
}

void Mesh::Send(BrokerId to, Lane lane, std::string_view encoded) {
  const auto found = peers_.find(to);
  if (found == peers_.end() || !found->second.session.open || found->second.session.farewell)
    return;
  LaneState& state = found->second.session.lanes.at(Index(lane));
  state.queue.Push(encoded);
  if (lane == Lane::kEvents && !congested_ &&
      state.sent - state.credited + state.queue.bytes() >= kWindow) {
    congested_ = Lively(to);
  }
  FlushSoon();
}

// Whatever else the current callback sends goes into the same envelopes.
void Mesh::FlushSoon() {
  if (std::exchange(flush_due_, true)) return;
  scheduler_.After({}, [this] {
    flush_due_ = false;
    for (auto& [id, peer] : peers_) {
      const auto full = [](const LaneState& lane) { return lane.queue.bytes() > kMaxQueuedBytes; };
      if (std::ranges::any_of(peer.session.lanes, full)) {
        Restart(id, peer, last_epoch_ + 1, "its queue is full");
      }
      if (peer.session.open && !peer.session.farewell) Flush(id, peer.session);
    }
    Review();
  });
}

void Mesh::Flush(BrokerId id, Session& session) {
  const size_t piece_bytes = std::max(network_.max_bytes(), 2 * kEnvelopeBytes) - kEnvelopeBytes;
  // Events first, so that news of a revocation does not overtake what was published before it.
  for (const Lane lane : {Lane::kEvents, Lane::kControl}) {
    LaneState& state = session.lanes.at(Index(lane));
    while (!state.queue.empty() && state.sent - state.credited < kWindow) {
      const std::string batch = state.queue.Pop().bytes;
      state.sent += batch.size();
      for (size_t start = 0; start < batch.size(); start += piece_bytes) {
        v1::Envelope envelope;
        envelope.set_lane(Index(lane));
        envelope.set_part(batch.substr(start, piece_bytes));
        envelope.set_more(start + piece_bytes < batch.size());
        Post(id, session, std::move(envelope));
        ++session.parts_sent;
      }
    }
  }
  // A smaller credit can wait for the heartbeat.
  const auto owed = [](const LaneState& lane) {
    return lane.finished - lane.reported > kWindow / 8;
  };
  if (std::ranges::any_of(session.lanes, owed)) Post(id, session, {});
}

void Mesh::Post(BrokerId id, Session& session, v1::Envelope envelope) {
  envelope.set_from(self_);
  envelope.set_epoch(session.epoch);
  envelope.set_hears(session.heard);
  envelope.set_number(session.parts_sent);
  for (LaneState& lane : session.lanes) envelope.add_finished(lane.reported = lane.finished);
  network_.send(id, envelope.SerializeAsString());
}

void Mesh::SayFarewell() {
  for (auto& [id, peer] : peers_) {
    Session& session = peer.session;
    if (!session.open || session.farewell) continue;
    Flush(id, session);
    v1::Envelope envelope;
    envelope.set_farewell(session.lanes[Index(Lane::kEvents)].queue.empty());
    Post(id, session, std::move(envelope));
  }
  peers_.clear();
}

// Sessions' beginnings and ends.

void Mesh::MarkWhole(BrokerId peer) {
  spdlog::info("joined with broker {:016x}", peer);
  peers_.at(peer).session.whole = true;
  peers_.at(peer).unwhole_ticks = 0;
  Review();
  listener_.OnEventsWaiting();
}

void Mesh::Restart(BrokerId id, Peer& peer, uint64_t epoch, std::string_view why) {
  if (peer.session.open) {
    ++losses_;
    spdlog::warn("lost touch with broker {:016x}: {}", id, why);
  }
  Close(id, peer.session);
  peer.session = {epoch};
  last_epoch_ = std::max(last_epoch_, epoch);
  Review();
}

void Mesh::Close(BrokerId id, Session& session) {
  if (std::exchange(session.open, false)) listener_.OnClosed(id);
}

void Mesh::Tick() {
  ++ticks_;
  for (auto next = peers_.begin(); next != peers_.end();) {
    next = Tick(next->first, next->second) ? std::next(next) : peers_.erase(next);
  }
  Review();
}

bool Mesh::Tick(BrokerId id, Peer& peer) {
  Session& session = peer.session;
  const bool gone = ++peer.silent_ticks >= kForgetTicks && !peer.leased;
  if (session.farewell) return !gone || session.open;
  if (session.heard && peer.silent_ticks >= kSilentTicks) {
    Restart(id, peer, last_epoch_ + 1, "it has gone silent");
  }
  if (gone) {
    spdlog::warn("broker {:016x} is gone, and its last events may be lost", id);
    listener_.OnMissed();
    return false;
  }
  if (!session.whole && ++peer.unwhole_ticks % kNoticeEveryTicks == kFirstNoticeTicks) {
    spdlog::warn("broker {:016x} cannot be reached through NATS", id);
    listener_.OnMissed();
  }
  if (ticks_ % kTicksPerBeat == 0) Post(id, session, {});
  return true;
}

// What it knows.

void Mesh::Review() {
  unwhole_ = 0;
  congested_ = false;
  for (const auto& [id, peer] : peers_) {
    const LaneState& events = peer.session.lanes[Index(Lane::kEvents)];
    unwhole_ += peer.session.whole ? 0 : 1;
    congested_ |= events.sent - events.credited + events.queue.bytes() >= kWindow && Lively(id);
  }
}

bool Mesh::Lively(BrokerId peer) const {
  const auto found = peers_.find(peer);
  return found != peers_.end() && found->second.session.open && !found->second.session.farewell &&
         found->second.silent_ticks < kLivelyTicks;
}

bool Mesh::sending() const {
  return std::ranges::any_of(peers_, [this](const auto& entry) {
    return Lively(entry.first) && !entry.second.session.lanes[Index(Lane::kEvents)].queue.empty();
  });
}

std::vector<BrokerId> Mesh::Peers() const {
  std::vector<BrokerId> ids;
  for (const auto& [id, peer] : peers_) {
    if (!peer.session.farewell) ids.push_back(id);
  }
  return ids;
}

std::vector<BrokerId> Mesh::OpenPeers() const {
  std::vector<BrokerId> ids = Peers();
  std::erase_if(ids, [this](BrokerId id) { return !peers_.at(id).session.open; });
  return ids;
}

}  // namespace belfry
