#include "common/rpc/item_queue.h"

#include "google/protobuf/io/coded_stream.h"

namespace belfry {
namespace {

// Far below gRPC's 4 MiB, and small against the window, so that credit returns steadily.
constexpr uint64_t kBatchWeight = uint64_t{512} << 10;

}  // namespace

void ItemQueue::Encode(const google::protobuf::MessageLite& item, std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint8_t kFieldOneWithLength = 0x0A;
  const size_t size = item.ByteSizeLong();
  out.resize(1 + CodedOutputStream::VarintSize64(size) + size);
  auto* cursor = reinterpret_cast<uint8_t*>(out.data());
  *cursor++ = kFieldOneWithLength;
  item.SerializeWithCachedSizesToArray(CodedOutputStream::WriteVarint64ToArray(size, cursor));
}

void ItemQueue::Push(std::string_view encoded, uint64_t extra_weight) {
  const uint64_t weight = encoded.size() + extra_weight;
  if (batches_.empty() || batches_.back().weight + weight > kBatchWeight) batches_.emplace_back();
  batches_.back().bytes += encoded;
  batches_.back().weight += weight;
  bytes_ += encoded.size();
  weight_ += weight;
}

void ItemQueue::Push(const google::protobuf::MessageLite& item) {
  Encode(item, scratch_);
  Push(scratch_);
}

ItemQueue::Batch ItemQueue::Pop() {
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  bytes_ -= batch.bytes.size();
  weight_ -= batch.weight;
  return batch;
}

}  // namespace belfry
