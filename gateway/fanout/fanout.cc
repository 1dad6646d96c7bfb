#include "gateway/fanout/fanout.h"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace belfry {
namespace {

constexpr size_t kLightBytes = 2048;
constexpr size_t kMaxTurnBytes = size_t{16} << 20;

}  // namespace

std::string_view Fanout::Run::Between(uint32_t first, uint32_t end) const {
  const size_t stop = end == count() ? bytes.size() : frames[end].start;
  return {bytes.data() + frames[first].start, stop - frames[first].start};
}

Fanout::Topics& Fanout::TopicsFor(const Recipient& recipient) {
  for (RecipientClass& known : classes_) {
    if (known.encoder == &recipient.encoder_ && known.guests == recipient.guest_)
      return known.topics;
  }
  // Runs point at the maps' nodes, which stay where they are only if the vector moves its elements.
  static_assert(std::is_nothrow_move_constructible_v<RecipientClass>);
  return classes_.emplace_back(RecipientClass{&recipient.encoder_, recipient.guest_}).topics;
}

void Fanout::Join(Recipient& recipient, std::string_view topic) {
  TopicAudience& audience = TopicsFor(recipient)[topic];
  audience.members.try_emplace(&recipient, audience.run == nullptr ? 0 : audience.run->count());
  if (audience.run != nullptr) CountRun(recipient);
}

void Fanout::Leave(Recipient& recipient, std::string_view topic) {
  Topics& topics = TopicsFor(recipient);
  const auto found = topics.find(topic);
  if (found == topics.end()) return;
  auto& [members, run] = found->second;
  const auto member = members.extract(&recipient);
  if (member.empty()) return;
  if (run != nullptr) {
    AssignFrames(recipient, *run, member.mapped(), run->count());
    Charge(recipient, run->bytes.size() - run->charged);
  }
  if (members.empty()) {
    if (run != nullptr) run->topic = nullptr;
    topics.erase(found);
  } else if (members.size() < members.capacity() / 8) {
    members.rehash(0);  // Walking a table costs its capacity.
  }
}

std::vector<Recipient*> Fanout::HoldersOf(std::string_view topic, bool with_guests) const {
  std::vector<Recipient*> holders;
  for (const auto& [encoder, guests, topics] : classes_) {
    if (guests && !with_guests) continue;
    if (const auto found = topics.find(topic); found != topics.end()) {
      for (const auto& [holder, first] : found->second.members) holders.push_back(holder);
    }
  }
  return holders;
}

void Fanout::Publish(const v1::Publication& publication, std::string_view topic,
                     Recipient* excluded, v1::Receipt* receipt) {
  for (RecipientClass& recipients : classes_) {
    if (recipients.topics.empty() || (recipients.guests && publication.presence())) continue;
    Offer(recipients, publication, topic, excluded, receipt);
  }
}

void Fanout::Offer(RecipientClass& recipients, const v1::Publication& publication,
                   std::string_view topic, Recipient* excluded, v1::Receipt* receipt) {
  const auto found = recipients.topics.find(topic);
  if (found == recipients.topics.end()) return;
  auto& [members, run] = found->second;
  if (run == nullptr) {
    run = &runs_.emplace_back();
    run->topic = &*found;
    for (const auto& [member, first] : members) CountRun(*member);
  }
  if (const auto member = excluded == nullptr ? members.end() : members.find(excluded);
      member != members.end()) {
    AssignFrames(*excluded, *run, std::exchange(member->second, run->count() + 1), run->count());
  }
  const size_t before = run->bytes.size();
  if (before == run->charged) grown_.push_back(run);
  if (receipt != nullptr) run->receipts.emplace_back(run->count(), receipt);
  StartFrame(*run);
  recipients.encoder->AppendEvent(run->bytes, publication, topic);
  slice_used_ += run->bytes.size() - before;
  turn_bytes_ += run->bytes.size() - before;
  most_growth_ = std::max(most_growth_, run->bytes.size() - run->charged);
  if (std::min(slice_used_, most_runs_ * most_growth_) >= slice_bytes_) EndSlice();
  if (turn_bytes_ >= kMaxTurnBytes) full_ = true;
}

void Fanout::Send(Recipient& recipient, std::string_view message) {
  StartFrame(direct_);
  recipient.encoder_.AppendMessage(direct_.bytes, message);
  AssignFrames(recipient, direct_, direct_.count() - 1, direct_.count());
}

void Fanout::Flush() {
  for (Run& run : runs_) {
    if (run.topic == nullptr) continue;
    TopicAudience& audience = run.topic->second;
    for (auto& [member, first] : audience.members) {
      member->load_ += run.bytes.size() - run.charged;
      AssignFrames(*member, run, std::exchange(first, 0), run.count());
    }
    audience.run = nullptr;
  }
  // In a heavy turn, a reply or a lone event should not wait behind the bulk.
  std::ranges::partition(pending_, [](const Recipient* each) { return each->load_ < kLightBytes; });
  for (Recipient* recipient : pending_) Serve(*recipient);
  runs_.clear();
  direct_ = {};
  ranges_.clear();
  pending_.clear();
  grown_.clear();
  position_ = 0;
  most_runs_ = 0;
  slice_used_ = 0;
  most_growth_ = 0;
  turn_bytes_ = 0;
  full_ = false;
}

void Fanout::StartFrame(Run& run) {
  run.frames.push_back({position_++, static_cast<uint32_t>(run.bytes.size())});
}

void Fanout::MarkPending(Recipient& recipient) {
  if (!std::exchange(recipient.pending_, true)) pending_.push_back(&recipient);
}

void Fanout::CountRun(Recipient& recipient) {
  MarkPending(recipient);
  most_runs_ = std::max(most_runs_, ++recipient.runs_);
}

void Fanout::AssignFrames(Recipient& recipient, const Run& run, uint32_t first, uint32_t end) {
  if (first >= end) return;
  MarkPending(recipient);
  ranges_.push_back({&run, first, end, recipient.last_range_});
  recipient.last_range_ = ranges_.size();
}

void Fanout::Charge(Recipient& recipient, size_t bytes) {
  MarkPending(recipient);
  recipient.load_ += bytes;
  if (recipient.load_ >= slice_bytes_) full_ = true;
}

// Charging every recipient at every event would cost as much as sharing runs saves. So recipients
// are charged only when one of them may have gained an eighth of a mailbox, and the turn ends once
// one has been charged an eighth. No recipient therefore gets more than two eighths.
void Fanout::EndSlice() {
  for (Run* run : grown_) {
    const size_t added = run->bytes.size() - std::exchange(run->charged, run->bytes.size());
    if (run->topic == nullptr) continue;
    for (const auto& [member, first] : run->topic->second.members) Charge(*member, added);
  }
  grown_.clear();
  slice_used_ = 0;
  most_growth_ = 0;
}

void Fanout::Serve(Recipient& recipient) {
  owed_.clear();
  size_t bytes = 0;
  uint64_t events = 0;
  for (uint32_t next = recipient.last_range_; next != 0; next = owed_.back().previous) {
    const FrameRange& range = owed_.emplace_back(ranges_[next - 1]);
    bytes += range.bytes().size();
    if (range.run != &direct_) events += range.end - range.first;
  }
  recipient.pending_ = false;
  recipient.last_range_ = 0;
  recipient.runs_ = 0;
  recipient.load_ = 0;

  const bool admitted = events > 0 && recipient.Admit(bytes);
  (admitted ? counts_.deliveries : counts_.drops) += events;
  for (const FrameRange& range : owed_) AddToReceipts(range, admitted);
  if (admitted) return recipient.Deliver(MergeOwed());
  for (const FrameRange& range : owed_) {
    if (range.run->topic != nullptr) recipient.OnDropped(range.run->topic->first);
  }
  std::erase_if(owed_, [this](const FrameRange& range) { return range.run != &direct_; });
  if (!owed_.empty()) recipient.DeliverReserved(MergeOwed());
}

void Fanout::AddToReceipts(const FrameRange& range, bool sent) {
  const auto& receipts = range.run->receipts;
  for (auto next = std::ranges::lower_bound(receipts, range.first, {},
                                            [](const auto& entry) { return entry.first; });
       next != receipts.end() && next->first < range.end; ++next) {
    v1::Receipt& receipt = *next->second;
    sent ? receipt.set_sent(receipt.sent() + 1) : receipt.set_dropped(receipt.dropped() + 1);
  }
}

std::string_view Fanout::MergeOwed() {
  if (owed_.size() == 1) return owed_.front().bytes();
  for (const auto& [run, first, end, previous] : owed_) {
    for (uint32_t frame = first; frame < end; ++frame) {
      merger_.Add(run->frames[frame].position, run->Between(frame, frame + 1));
    }
  }
  return merger_.Take();
}

}  // namespace belfry
