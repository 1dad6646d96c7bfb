#include "gateway/websocket/handshake.h"

#include <gtest/gtest.h>

namespace belfry {
namespace {

// The key is that of the example in RFC 6455, section 1.3.
HttpRequest UpgradeRequest() {
  HttpRequest request(http::verb::get, "/", 11);
  request.set(http::field::host, "belfry");
  request.set(http::field::connection, "keep-alive, Upgrade");
  request.set(http::field::upgrade, "WebSocket");
  request.set(http::field::sec_websocket_version, "13");
  request.set(http::field::sec_websocket_key, "dGhlIHNhbXBsZSBub25jZQ==");
  return request;
}

TEST(Handshake, ResponseProvesTheKeyAndNamesTheSubprotocol) {
  EXPECT_FALSE(HandshakeFault(UpgradeRequest()));
  EXPECT_EQ(HandshakeResponse(UpgradeRequest(), "chat"),
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
            "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\nServer: belfry\r\n"
            "Sec-WebSocket-Protocol: chat\r\n\r\n");
}

TEST(Handshake, OnlyGetCanUpgrade) {
  HttpRequest request = UpgradeRequest();
  request.method(http::verb::head);
  EXPECT_EQ(HandshakeFault(request).value_or(HttpResponse()).result(), http::status::bad_request);
}

}  // namespace
}  // namespace belfry
