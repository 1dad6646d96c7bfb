#include "gateway/fanout/fanout.h"

#include <algorithm>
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

void Fanout::Join(Recipient& recipient, std::string_view topic) {
  Audience& audience = TopicsFor(recipient)[topic];
  audience.members.try_emplace(&recipient, audience.run == nullptr ? 0 : audience.run->count());
  if (audience.run != nullptr) Enlist(recipient);
}

void Fanout::Leave(Recipient& recipient, std::string_view topic) {
  Topics& topics = TopicsFor(recipient);
  const auto found = topics.find(topic);
  if (found == topics.end()) return;
  auto& [members, run] = found->second;
  const auto member = members.extract(&recipient);
  if (member.empty()) return;
  if (run != nullptr) {
    Owe(recipient, *run, member.mapped(), run->count());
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
  for (const auto* topics : {&topics_, &guest_topics_}) {
    if (const auto found = topics->find(topic); found != topics->end()) {
      for (const auto& [holder, first] : found->second.members) holders.push_back(holder);
    }
    if (!with_guests) break;
  }
  return holders;
}

void Fanout::Publish(const v1::Publication& publication, std::string_view topic,
                     Recipient* excluded, v1::Receipt* receipt) {
  Offer(topics_, publication, topic, excluded, receipt);
  if (!guest_topics_.empty() && !publication.presence()) {
    Offer(guest_topics_, publication, topic, excluded, receipt);
  }
}

void Fanout::Offer(Topics& topics, const v1::Publication& publication, std::string_view topic,
                   Recipient* excluded, v1::Receipt* receipt) {
  const auto found = topics.find(topic);
  if (found == topics.end()) return;
  auto& [members, run] = found->second;
  if (run == nullptr) {
    run = &runs_.emplace_back();
    run->topic = &*found;
    for (const auto& [member, first] : members) Enlist(*member);
  }
  if (const auto member = excluded == nullptr ? members.end() : members.find(excluded);
      member != members.end()) {
    Owe(*excluded, *run, std::exchange(member->second, run->count() + 1), run->count());
  }
  const size_t before = run->bytes.size();
  if (before == run->charged) grown_.push_back(run);
  if (receipt != nullptr) run->receipts.emplace_back(run->count(), receipt);
  StartFrame(*run);
  framer_.Append(run->bytes, publication, topic);
  slice_used_ += run->bytes.size() - before;
  turn_bytes_ += run->bytes.size() - before;
  most_growth_ = std::max(most_growth_, run->bytes.size() - run->charged);
  if (std::min(slice_used_, most_runs_ * most_growth_) >= slice_bytes_) EndSlice();
  if (turn_bytes_ >= kMaxTurnBytes) full_ = true;
}

void Fanout::Send(Recipient& recipient, std::string_view json) {
  StartFrame(direct_);
  AppendFrame(direct_.bytes, Opcode::kText, {json});
  Owe(recipient, direct_, direct_.count() - 1, direct_.count());
}

void Fanout::Flush() {
  for (Run& run : runs_) {
    if (run.topic == nullptr) continue;
    Audience& audience = run.topic->second;
    for (auto& [member, first] : audience.members) {
      member->load_ += run.bytes.size() - run.charged;
      Owe(*member, run, std::exchange(first, 0), run.count());
    }
    audience.run = nullptr;
  }
  // In a heavy turn, a reply or a lone event should not wait behind the bulk.
  std::ranges::partition(listed_, [](const Recipient* each) { return each->load_ < kLightBytes; });
  for (Recipient* recipient : listed_) Serve(*recipient);
  runs_.clear();
  direct_ = {};
  shares_.clear();
  listed_.clear();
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

void Fanout::List(Recipient& recipient) {
  if (!std::exchange(recipient.listed_, true)) listed_.push_back(&recipient);
}

void Fanout::Enlist(Recipient& recipient) {
  List(recipient);
  most_runs_ = std::max(most_runs_, ++recipient.runs_);
}

void Fanout::Owe(Recipient& recipient, const Run& run, uint32_t first, uint32_t end) {
  if (first >= end) return;
  List(recipient);
  shares_.push_back({&run, first, end, recipient.last_share_});
  recipient.last_share_ = shares_.size();
}

void Fanout::Charge(Recipient& recipient, size_t bytes) {
  List(recipient);
  recipient.load_ += bytes;
  if (recipient.load_ >= slice_bytes_) full_ = true;
}

// Counting each recipient's bytes at every event would cost what sharing saves. So they are counted
// when somebody may have gained an eighth of a mailbox, and the turn ends once somebody has an
// eighth: under two in all.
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
  for (uint32_t next = recipient.last_share_; next != 0; next = owed_.back().previous) {
    const Share& share = owed_.emplace_back(shares_[next - 1]);
    bytes += share.bytes().size();
    if (share.run != &direct_) events += share.end - share.first;
  }
  recipient.listed_ = false;
  recipient.last_share_ = 0;
  recipient.runs_ = 0;
  recipient.load_ = 0;

  const bool admitted = events > 0 && recipient.Admit(bytes);
  (admitted ? counts_.deliveries : counts_.drops) += events;
  for (const Share& share : owed_) Count(share, admitted);
  if (admitted) return recipient.Deliver(MergeOwed());
  for (const Share& share : owed_) {
    if (share.run->topic != nullptr) recipient.Missed(share.run->topic->first);
  }
  std::erase_if(owed_, [this](const Share& share) { return share.run != &direct_; });
  if (!owed_.empty()) recipient.DeliverReserved(MergeOwed());
}

void Fanout::Count(const Share& share, bool sent) {
  const auto& receipts = share.run->receipts;
  for (auto next = std::ranges::lower_bound(receipts, share.first, {},
                                            [](const auto& entry) { return entry.first; });
       next != receipts.end() && next->first < share.end; ++next) {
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
