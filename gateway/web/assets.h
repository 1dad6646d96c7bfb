#pragma once

#include <string_view>

namespace belfry {

// A file that is built into the gateway.
struct Asset {
  std::string_view path;
  std::string_view content_type;
  std::string_view etag;
  std::string_view body;
};

// Returns the asset that is served at `path`, or null.
const Asset* FindAsset(std::string_view path);

}  // namespace belfry
