#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "gateway/fanout/frame_encoder.h"
#include "gateway/fanout/merger.h"
#include "gateway/fanout/recipient.h"

namespace belfry {

// Delivers publications to one worker's recipients, with one write to each recipient in a turn.
//
// Calls take effect in the order in which they are made, and Flush ends the turn. Until then each
// topic's frames collect in one buffer, called a run, and each recipient is assigned ranges of
// runs. Usually it has one range, which is sent straight from the run, so the cost is per recipient
// and not per event. A recipient with several ranges has them merged into the turn's order.
//
// A recipient must have left every topic, and a Flush must have followed, before it is destroyed.
class Fanout {
 public:
  explicit Fanout(size_t mailbox_bytes) : slice_bytes_(mailbox_bytes / 8) {}

  // These start and stop the delivery of `topic` to `recipient`, at this point in the turn.
  void Join(Recipient& recipient, std::string_view topic);
  void Leave(Recipient& recipient, std::string_view topic);

  // Returns the recipients that have joined `topic`.
  std::vector<Recipient*> HoldersOf(std::string_view topic, bool with_guests) const;

  // Queues `publication` for the members of `topic`, except `excluded`. The next Flush adds to
  // `receipt` how many of them took it and how many had no room. Either pointer may be null.
  void Publish(const v1::Publication& publication, std::string_view topic, Recipient* excluded,
               v1::Receipt* receipt = nullptr);
  // Queues a message for one recipient. Unlike an event, it is never dropped.
  void Send(Recipient& recipient, std::string_view message);

  // Returns whether the turn should end. If it ends then, no recipient has more events queued than
  // a quarter of a mailbox, give or take the last frame.
  bool full() const { return full_; }
  bool empty() const { return runs_.empty() && pending_.empty(); }

  // Ends the turn, and hands every recipient its frames.
  void Flush();

  struct DeliveryCounts {
    uint64_t deliveries = 0;
    uint64_t drops = 0;
    uint64_t gaps = 0;
  };
  void CountGap() { ++counts_.gaps; }
  // Returns the counts since the last call.
  DeliveryCounts TakeCounts() { return std::exchange(counts_, {}); }

 private:
  struct Run;

  struct TopicAudience {
    // Maps each member to the first frame of the current run that it has not been assigned yet.
    absl::flat_hash_map<Recipient*, uint32_t> members;
    Run* run = nullptr;
  };
  using Topics = StableStringMap<TopicAudience>;

  // The frames of one topic in the current turn, laid end to end.
  struct Run {
    struct FrameStart {
      uint32_t position;  // The frame's place in the order of the whole turn.
      uint32_t start;     // The frame's offset in `bytes`.
    };

    Topics::value_type* topic = nullptr;  // Null once its last member has left.
    std::string bytes;
    absl::InlinedVector<FrameStart, 8> frames;
    std::vector<std::pair<uint32_t, v1::Receipt*>> receipts;  // Sorted by frame number.
    size_t charged = 0;  // The bytes already added to its members' load.

    uint32_t count() const { return frames.size(); }
    std::string_view Between(uint32_t first, uint32_t end) const;
  };

  // The frames of a run from `first` up to `end`, which one recipient is to be sent.
  struct FrameRange {
    const Run* run;
    uint32_t first;
    uint32_t end;
    uint32_t previous;  // The recipient's previous range, numbered as Recipient::last_range_ is.

    std::string_view bytes() const { return run->Between(first, end); }
  };

  // The subscriptions of the recipients that can share runs, because they get the same bytes for
  // every publication. Guests are apart from users so that their runs can leave presence out.
  struct RecipientClass {
    FrameEncoder* encoder;
    bool guests;
    Topics topics;
  };

  Topics& TopicsFor(const Recipient& recipient);
  void Offer(RecipientClass& recipients, const v1::Publication& publication, std::string_view topic,
             Recipient* excluded, v1::Receipt* receipt);
  static void AddToReceipts(const FrameRange& range, bool sent);
  void StartFrame(Run& run);
  void MarkPending(Recipient& recipient);
  void CountRun(Recipient& recipient);
  void AssignFrames(Recipient& recipient, const Run& run, uint32_t first, uint32_t end);
  void Charge(Recipient& recipient, size_t bytes);
  void EndSlice();
  void Serve(Recipient& recipient);
  std::string_view MergeOwed();

  size_t slice_bytes_;
  std::vector<RecipientClass> classes_;
  DeliveryCounts counts_;

  // The current turn.
  std::deque<Run> runs_;
  Run direct_;  // The frames from Send.
  std::vector<FrameRange> ranges_;
  std::vector<Recipient*> pending_;  // The recipients that Flush must serve.
  uint32_t position_ = 0;
  uint32_t most_runs_ = 0;  // The largest number of runs that any recipient has a part in.
  size_t turn_bytes_ = 0;
  bool full_ = false;

  // The current slice, which is the part of the turn whose bytes have not been charged to any
  // recipient's load yet.
  std::vector<Run*> grown_;
  size_t slice_used_ = 0;
  size_t most_growth_ = 0;  // The most that any one run has grown.

  // The ranges of the recipient that is being served.
  std::vector<FrameRange> owed_;
  Merger merger_;
};

}  // namespace belfry
