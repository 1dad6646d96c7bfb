#include "broker/outbox/outbox.h"

#include <chrono>
#include <deque>
#include <functional>
#include <memory>

namespace belfry {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollEvery{30};
constexpr milliseconds kRetryAfter{200};
// What was committed while no broker ran waits this long, for gateways to bring their sockets back.
constexpr milliseconds kRelinkTime{1500};
constexpr size_t kRowsPerBatch = 2000;

}  // namespace

// Feeds one batch to the pipeline, and polls again when that has finished.
class Outbox::TakenItems final : public PublishSource {
 public:
  TakenItems(Outbox& outbox, std::deque<OutboxTable::Item> items)
      : outbox_(outbox), items_(std::move(items)) {}

  bool abandoned() const override { return false; }
  bool has_next() const override { return taken_ < items_.size(); }

  Validated TakeNext(Draft& draft) override {
    OutboxTable::Item& item = items_[taken_++];
    draft = std::move(item.draft);
    return {absl::OkStatus(), item.bytes};
  }

  void OnPublished(const Draft&, uint32_t) override {
    outbox_.finished_.push_back(items_[published_++].row);
  }
  void OnInvalid(const absl::Status&) override {}  // The table has set such rows aside.

  // The rows that were not published are still in the table, and are read again. Even a delay of
  // zero lets the links be written before the others are deleted.
  void OnEnd(const absl::Status& status) override {
    outbox_.PollAfter(status.ok() ? Duration() : kRetryAfter);
  }

 private:
  Outbox& outbox_;
  std::deque<OutboxTable::Item> items_;
  size_t taken_ = 0;
  size_t published_ = 0;
};

void Outbox::Start(bool backlog) {
  if (!std::exchange(started_, true)) PollAfter(backlog ? kRelinkTime : kPollEvery);
}

void Outbox::PollAfter(Duration delay) {
  scheduler_.After(delay, [this] { Poll(); });
}

void Outbox::Poll() {
  if (draining_ || !leadership_.is_leader()) return DeleteFinished();
  table_.Take(finished_, search_.done() ? kRowsPerBatch : search_.part().size(),
              std::bind_front(&Outbox::OnTaken, this));
}

void Outbox::DeleteFinished() {
  const auto go_on = [this](const absl::Status& deleted) {
    if (deleted.ok()) finished_.clear();
    if (!std::exchange(draining_, {})) PollAfter(kPollEvery);
  };
  finished_.empty() ? go_on(absl::OkStatus()) : table_.Delete(finished_, go_on);
}

void Outbox::OnTaken(OutboxTable::Taken taken) {
  if (!taken.status.ok()) return OnFailure(taken.status, taken.first_id);
  finished_.clear();
  if (taken.first_id == 0) {
    search_ = {};
    return PollAfter(kPollEvery);
  }
  if (!search_.done()) search_.Advance();
  pipeline_.Submit(std::make_unique<TakenItems>(*this, std::move(taken.items)), /*bytes=*/0)
      .IgnoreError();
}

void Outbox::OnFailure(const absl::Status& status, int64_t first_id) {
  if (!absl::IsInternal(status) || first_id == 0) return PollAfter(kRetryAfter);
  if (search_.done()) search_ = Bisector(kRowsPerBatch, Bisector::Order::kKeepOrder);
  if (search_.Split()) return PollAfter(milliseconds(1));
  table_.SetAside(first_id, std::string(status.message()), [this](const absl::Status& set_aside) {
    if (set_aside.ok()) search_ = {};
    PollAfter(set_aside.ok() ? kPollEvery : kRetryAfter);
  });
}

}  // namespace belfry
