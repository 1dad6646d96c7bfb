#include "common/net/http_client.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <chrono>
#include <stop_token>
#include <string>
#include <thread>

#include "common/net/http_server.h"

namespace belfry {
namespace {

// Serves one connection on a loopback port, and answers each request with 410 and its own body.
class HttpClientTest : public testing::Test {
 protected:
  void SetUp() override {
    acceptor_.async_accept(io_.get_executor(), [](ErrorCode, TcpSocket socket) {
      ServeHttp(std::move(socket), {.max_body_bytes = 100}, [](const auto& exchange) {
        exchange->Respond(HttpResponse(http::status::gone, 11, exchange->TakeBody()));
      });
    });
    thread_ = std::jthread([this] { io_.run(); });
  }
  void TearDown() override { io_.stop(); }

  HttpClient::Request Post(const std::string& body) const {
    return {.url = url_, .body = body, .timeout = std::chrono::seconds(10)};
  }

  asio::io_context io_;
  asio::ip::tcp::acceptor acceptor_{io_, {asio::ip::address_v4::loopback(), 0}};
  std::string url_ = fmt::format("http://127.0.0.1:{}/", acceptor_.local_endpoint().port());
  HttpClient client_{std::stop_token()};
  std::jthread thread_;
};

TEST_F(HttpClientTest, SendCarriesAnyBytesAndReturnsAnyStatus) {
  const std::string body("\0a\xFF\0", 4);
  const absl::StatusOr<HttpClient::Response> response = client_.Send(Post(body));
  ASSERT_TRUE(response.ok()) << response.status();
  EXPECT_EQ(response->status, 410);
  EXPECT_EQ(response->body, body);
}

TEST_F(HttpClientTest, FetchFailsUnlessTheStatusIs200) {
  EXPECT_EQ(client_.Fetch(Post("x")).status(), absl::UnavailableError("the status is 410"));
}

}  // namespace
}  // namespace belfry
