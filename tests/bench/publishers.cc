#include "tests/bench/publishers.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <stdexcept>

#include "belfry/v1/bus.pb.h"
#include "common/rpc/wire.h"
#include "tests/bench/tcp.h"

namespace belfry::bench {
namespace {

class BelfryPublisher final : public LoadPublisher {
 public:
  explicit BelfryPublisher(const Workload& workload)
      : workload_(workload),
        stub_(grpc::CreateChannel(workload.publish_at, grpc::InsecureChannelCredentials())) {
    context_.AddMetadata("authorization", "Bearer " + workload.api_key);
    stream_ = stub_.PrepareCall(&context_, "/belfry.v1.Bus/PublishStream", &queue_);
    stream_->StartCall(this);
    Await();
  }

  ~BelfryPublisher() override { context_.TryCancel(); }

  void Publish(uint32_t first, uint32_t end) override {
    batch_.Clear();
    for (uint32_t number = first; number < end; ++number) {
      workload_.Fill(*batch_.add_publications(), number);
    }
    stream_->Write(ToBuffer(batch_.SerializeAsString()), this);
    Await();
    // Replies are read a few batches late, so that the stream stays full.
    constexpr int kMaxUnanswered = 8;
    if (++unanswered_ < kMaxUnanswered) return;
    --unanswered_;
    grpc::ByteBuffer bytes;
    stream_->Read(&bytes, this);
    Await();
    const auto reply = Decode<v1::PublishBatchResponse>(bytes);
    if (!reply->errors().empty()) throw std::runtime_error(reply->errors(0).message());
  }

 private:
  void Await() {
    void* tag = nullptr;
    bool ok = false;
    if (!queue_.Next(&tag, &ok) || !ok) throw std::runtime_error("PublishStream has ended");
  }

  const Workload& workload_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  v1::PublishBatchRequest batch_;
  int unanswered_ = 0;
};

// One WebSocket message for each batch: lines that alternate between a topic and its frame, or
// binary frames end to end.
class BunPublisher final : public LoadPublisher {
 public:
  explicit BunPublisher(const Workload& workload) : workload_(workload), tcp_(workload.publish_at) {
    tcp_.RequestUpgrade(fmt::format("/publish?frame_bytes={}", workload.Frame(0).size()));
    tcp_.AwaitUpgrade();
  }

  void Publish(uint32_t first, uint32_t end) override {
    std::string lines;
    for (uint32_t number = first; number < end; ++number) {
      const std::string frame = workload_.Frame(number);
      lines += workload_.binary ? frame : workload_.TopicName(number) + '\n' + frame + '\n';
    }
    tcp_.WriteMessage(lines, workload_.binary);
  }

 private:
  const Workload& workload_;
  Tcp tcp_;
};

class NatsPublisher final : public LoadPublisher {
 public:
  explicit NatsPublisher(const Workload& workload)
      : workload_(workload), tcp_(workload.publish_at) {
    tcp_.Write("CONNECT {\"verbose\":false}\r\nPING\r\n");
    tcp_.ReadUntil("PONG");
  }

  void Publish(uint32_t first, uint32_t end) override {
    std::string commands;
    for (uint32_t number = first; number < end; ++number) {
      const std::string frame = workload_.Frame(number);
      commands +=
          fmt::format("PUB {} {}\r\n{}\r\n", workload_.TopicName(number), frame.size(), frame);
    }
    tcp_.Write(commands);
  }

 private:
  const Workload& workload_;
  Tcp tcp_;
};

}  // namespace

std::unique_ptr<LoadPublisher> LoadPublisher::Connect(const Workload& workload) {
  switch (workload.peer) {
    case SystemUnderTest::kBelfry:
      return std::make_unique<BelfryPublisher>(workload);
    case SystemUnderTest::kBun:
      return std::make_unique<BunPublisher>(workload);
    case SystemUnderTest::kNats:
      break;
  }
  return std::make_unique<NatsPublisher>(workload);
}

}  // namespace belfry::bench
