// The rules:
//
// 1. A session has an epoch. Whoever finds a fault starts a higher one, and the other side follows.
//    Envelopes of a lower one are ignored. A session opens once each side has heard the other.
// 2. Every envelope, a heartbeat too, says how many parts came before it. Any other number is a
//    fault, and so is a long silence. Nothing is ever sent twice.
// 3. A lane is sent at most a window ahead of what the peer has finished with. Publishers wait for
//    a responsive peer whose window is full, and for no other.
// 4. A lost session is announced as a gap once the next one is synced. If that takes long, a gap is
//    announced meanwhile, at intervals. One is also announced when a silent peer that has no lease
//    is forgotten. A peer that leaves, having sent all its events, causes no gap.
//
// The transport's tuning gives every time and size.

#include "broker/cluster/mesh/mesh.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace belfry {
namespace {

constexpr size_t kEnvelopeBytes = 128;  // What an envelope adds to its part, at most.
constexpr int kEventsPerTurn = 256;

constexpr size_t Index(PeerLane lane) { return static_cast<size_t>(lane); }

}  // namespace

void Mesh::SetLeased(const std::vector<BrokerId>& brokers) {
  for (auto& [id, peer] : peers_) peer.leased = false;
  for (const BrokerId id : brokers) {
    if (id != self_) FindOrAdd(id).leased = true;
  }
}

void Mesh::ForgetUnheardPeers() {
  std::erase_if(peers_, [](const auto& entry) {
    return !entry.second.leased && !entry.second.session.heard;
  });
  Recount();
}

void Mesh::AddPeer(BrokerId broker) {
  if (broker != self_) FindOrAdd(broker);
}

Mesh::PeerState& Mesh::FindOrAdd(BrokerId id) {
  const auto [place, added] = peers_.try_emplace(id);
  if (added) {
    // The epoch must be new even to a peer that this broker has known before and forgotten.
    place->second.session.epoch = ++last_epoch_;
    SendEnvelope(id, place->second.session, {});
    Recount();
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
  PeerState& peer = FindOrAdd(id);
  PeerSession& session = peer.session;
  if (session.left || received.epoch() < session.epoch) return;
  if (received.epoch() > session.epoch) Restart(id, peer, received.epoch(), "it has started anew");
  peer.silent_ticks = 0;
  last_heard_ = scheduler_.now().steady;
  if (received.number() != session.parts_received) {
    Restart(id, peer, last_epoch_ + 1, "a message from it was lost");
    return SendEnvelope(id, session, {});
  }

  const bool opens = !session.open && received.hears();
  if (!std::exchange(session.heard, true) || opens) SendEnvelope(id, session, {});
  if (opens) {
    session.open = true;
    observer_->OnOpened(id);
  }
  for (size_t lane = 0; lane < session.lanes.size(); ++lane) {
    session.lanes.at(lane).credited = received.finished(static_cast<int>(lane));
  }
  if (!received.part().empty()) ReceivePart(id, peer, received);
  if (received.farewell() && session.synced) {
    spdlog::info("broker {:016x} has left", id);
    session.left = true;
    if (session.arrivals.empty()) Close(id, session);
  }
  FlushSoon();
}

void Mesh::ReceivePart(BrokerId id, PeerState& peer, v1::Envelope& envelope) {
  PeerSession& session = peer.session;
  ++session.parts_received;
  session.pieces.empty() ? session.pieces.swap(*envelope.mutable_part())
                         : void(session.pieces += envelope.part());
  if (envelope.more()) return;
  ReceivedBatch arrival{.bytes = session.pieces.size()};
  if (!arrival.batch.ParseFromString(std::exchange(session.pieces, {}))) {
    return Restart(id, peer, last_epoch_ + 1, "a message from it was malformed");
  }
  if (envelope.lane() == Index(PeerLane::kEvents)) {
    session.arrivals.push_back(std::move(arrival));
    return observer_->OnEventsWaiting();
  }
  session.lanes[Index(PeerLane::kControl)].finished += arrival.bytes;
  for (v1::PeerItem& item : *arrival.batch.mutable_items()) observer_->OnItem(id, item);
}

bool Mesh::HandleEvents(absl::FunctionRef<bool()> may_go_on) {
  // A session's events follow the gap for what was lost before it.
  const auto waiting = [](const auto& entry) {
    return entry.second.session.synced && !entry.second.session.arrivals.empty();
  };
  auto next = std::find_if(peers_.upper_bound(last_served_), peers_.end(), waiting);
  if (next == peers_.end()) next = std::ranges::find_if(peers_, waiting);
  if (next == peers_.end()) return true;

  last_served_ = next->first;
  PeerSession& session = next->second.session;
  ReceivedBatch& arrival = session.arrivals.front();
  const int end = std::min(arrival.next + kEventsPerTurn, arrival.batch.items_size());
  while (arrival.next < end && may_go_on()) {
    observer_->OnItem(next->first, *arrival.batch.mutable_items(arrival.next++));
  }
  if (arrival.next < arrival.batch.items_size()) return false;
  session.lanes[Index(PeerLane::kEvents)].finished += arrival.bytes;
  session.arrivals.pop_front();
  if (session.left && session.arrivals.empty()) Close(next->first, session);
  FlushSoon();
  return std::ranges::none_of(peers_, waiting);
}

// Sending.

void Mesh::Send(BrokerId to, PeerLane lane, const v1::PeerItem& item) {
  ItemQueue::Encode(item, scratch_);
  Send(to, lane, scratch_);
}

void Mesh::Send(BrokerId to, PeerLane lane, std::string_view encoded) {
  const auto found = peers_.find(to);
  if (found == peers_.end() || !found->second.session.open || found->second.session.left) {
    return;
  }
  LaneState& state = found->second.session.lanes.at(Index(lane));
  state.queue.Push(encoded);
  if (lane == PeerLane::kEvents && !congested_ && FillsWindow(state)) {
    congested_ = IsResponsive(to);
  }
  FlushSoon();
}

// Whatever else the current callback sends goes into the same envelopes.
void Mesh::FlushSoon() {
  if (std::exchange(flush_due_, true)) return;
  scheduler_.After({}, [this] {
    flush_due_ = false;
    for (auto& [id, peer] : peers_) {
      const auto full = [this](const LaneState& lane) {
        return lane.queue.bytes() > tuning_.max_queued_bytes;
      };
      if (std::ranges::any_of(peer.session.lanes, full)) {
        Restart(id, peer, last_epoch_ + 1, "its queue is full");
      }
      if (peer.session.open && !peer.session.left) Flush(id, peer.session);
    }
    Recount();
  });
}

void Mesh::Flush(BrokerId id, PeerSession& session) {
  const size_t piece_bytes =
      std::max(transport_.max_message_bytes(), 2 * kEnvelopeBytes) - kEnvelopeBytes;
  // Events first, so that news of a revocation does not overtake what was published before it.
  for (const PeerLane lane : {PeerLane::kEvents, PeerLane::kControl}) {
    LaneState& state = session.lanes.at(Index(lane));
    while (!state.queue.empty() && state.sent - state.credited < tuning_.window_bytes) {
      const std::string batch = state.queue.Pop().bytes;
      state.sent += batch.size();
      for (size_t start = 0; start < batch.size(); start += piece_bytes) {
        v1::Envelope envelope;
        envelope.set_lane(Index(lane));
        envelope.set_part(batch.substr(start, piece_bytes));
        envelope.set_more(start + piece_bytes < batch.size());
        SendEnvelope(id, session, std::move(envelope));
        ++session.parts_sent;
      }
    }
  }
  // A smaller credit can wait for the heartbeat.
  const auto owed = [this](const LaneState& lane) {
    return lane.finished - lane.reported > tuning_.window_bytes / 8;
  };
  if (std::ranges::any_of(session.lanes, owed)) SendEnvelope(id, session, {});
}

void Mesh::SendEnvelope(BrokerId id, PeerSession& session, v1::Envelope envelope) {
  envelope.set_from(self_);
  envelope.set_epoch(session.epoch);
  envelope.set_hears(session.heard);
  envelope.set_number(session.parts_sent);
  for (LaneState& lane : session.lanes) envelope.add_finished(lane.reported = lane.finished);
  transport_.Send(id, envelope.SerializeAsString());
}

void Mesh::Leave() {
  for (auto& [id, peer] : peers_) {
    PeerSession& session = peer.session;
    if (!session.open || session.left) continue;
    Flush(id, session);
    v1::Envelope envelope;
    envelope.set_farewell(session.lanes[Index(PeerLane::kEvents)].queue.empty());
    SendEnvelope(id, session, std::move(envelope));
  }
  peers_.clear();
}

// Sessions' beginnings and ends.

void Mesh::MarkSynced(BrokerId peer) {
  spdlog::info("joined with broker {:016x}", peer);
  peers_.at(peer).session.synced = true;
  peers_.at(peer).unsynced_ticks = 0;
  Recount();
  observer_->OnEventsWaiting();
}

void Mesh::Restart(BrokerId id, PeerState& peer, uint64_t epoch, std::string_view why) {
  if (peer.session.open) {
    ++losses_;
    spdlog::warn("lost touch with broker {:016x}: {}", id, why);
  }
  Close(id, peer.session);
  peer.session = {epoch};
  last_epoch_ = std::max(last_epoch_, epoch);
  Recount();
}

void Mesh::Close(BrokerId id, PeerSession& session) {
  if (std::exchange(session.open, false)) observer_->OnClosed(id);
}

void Mesh::Tick() {
  ++ticks_;
  for (auto next = peers_.begin(); next != peers_.end();) {
    next = Tick(next->first, next->second) ? std::next(next) : peers_.erase(next);
  }
  Recount();
}

bool Mesh::Tick(BrokerId id, PeerState& peer) {
  PeerSession& session = peer.session;
  const bool gone = ++peer.silent_ticks >= tuning_.forget_ticks && !peer.leased;
  if (session.left) return !gone || session.open;
  if (session.heard && peer.silent_ticks >= tuning_.session_timeout_ticks) {
    Restart(id, peer, last_epoch_ + 1, "it has gone silent");
  }
  if (gone) {
    spdlog::warn("broker {:016x} is gone, and its last events may be lost", id);
    observer_->OnMissed();
    return false;
  }
  if (!session.synced &&
      ++peer.unsynced_ticks % tuning_.gap_interval_ticks == tuning_.first_gap_ticks) {
    spdlog::warn("broker {:016x} cannot be reached through {}", id, transport_.name());
    observer_->OnMissed();
  }
  if (ticks_ % tuning_.heartbeat_ticks == 0) SendEnvelope(id, session, {});
  return true;
}

// The state of the sessions.

bool Mesh::FillsWindow(const LaneState& lane) const {
  return lane.sent - lane.credited + lane.queue.bytes() >= tuning_.window_bytes;
}

void Mesh::Recount() {
  unsynced_ = 0;
  congested_ = false;
  for (const auto& [id, peer] : peers_) {
    const LaneState& events = peer.session.lanes[Index(PeerLane::kEvents)];
    unsynced_ += peer.session.synced ? 0 : 1;
    congested_ |= FillsWindow(events) && IsResponsive(id);
  }
}

bool Mesh::IsResponsive(BrokerId peer) const {
  const auto found = peers_.find(peer);
  return found != peers_.end() && found->second.session.open && !found->second.session.left &&
         found->second.silent_ticks < tuning_.unresponsive_ticks;
}

bool Mesh::has_unsent_events() const {
  return std::ranges::any_of(peers_, [this](const auto& entry) {
    return IsResponsive(entry.first) &&
           !entry.second.session.lanes[Index(PeerLane::kEvents)].queue.empty();
  });
}

bool Mesh::hears_peers() const {
  return !KnownPeers().empty() &&
         last_heard_ >= scheduler_.now().steady - tuning_.session_timeout_ticks * tuning_.tick;
}

std::vector<BrokerId> Mesh::KnownPeers() const {
  std::vector<BrokerId> ids;
  for (const auto& [id, peer] : peers_) {
    if (!peer.session.left) ids.push_back(id);
  }
  return ids;
}

std::vector<BrokerId> Mesh::OpenPeers() const {
  std::vector<BrokerId> ids = KnownPeers();
  std::erase_if(ids, [this](BrokerId id) { return !peers_.at(id).session.open; });
  return ids;
}

}  // namespace belfry
