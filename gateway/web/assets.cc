#include "gateway/web/assets.h"

#include <algorithm>
#include <array>

namespace belfry {
namespace {

constexpr auto kAssets = std::to_array<Asset>({
    {
        "/belfry.js",
        "text/javascript; charset=utf-8",
#include "belfry.js.inc"
    },
    {
        "/api/openapi.json",
        "application/json",
#include "openapi.json.inc"
    },
    {
        "/api/asyncapi.json",
        "application/json",
#include "asyncapi.json.inc"
    },
});

}  // namespace

const Asset* FindAsset(std::string_view path) {
  const auto* found = std::ranges::find(kAssets, path, &Asset::path);
  return found == kAssets.end() ? nullptr : found;
}

}  // namespace belfry
