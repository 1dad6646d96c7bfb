#include "common/rpc/item_queue.h"

#include "google/protobuf/io/coded_stream.h"

namespace belfry {
namespace {

// A message stays far below gRPC's limit of 4 MiB, and is small against the flow-control window, so
// that credit returns steadily.
constexpr uint64_t kMaxMessageWeight = uint64_t{512} << 10;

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
  if (messages_.empty() || messages_.back().weight + weight > kMaxMessageWeight)
    messages_.emplace_back();
  messages_.back().bytes += encoded;
  messages_.back().weight += weight;
  bytes_ += encoded.size();
  weight_ += weight;
}

void ItemQueue::Push(const google::protobuf::MessageLite& item) {
  Encode(item, scratch_);
  Push(scratch_);
}

ItemQueue::Message ItemQueue::Pop() {
  Message message = std::move(messages_.front());
  messages_.pop_front();
  bytes_ -= message.bytes.size();
  weight_ -= message.weight;
  return message;
}

}  // namespace belfry
