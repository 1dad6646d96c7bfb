#pragma once

#include <string_view>

namespace belfry {

// Returns whether `text`, which must be UTF-8, is one JSON value by the grammar of RFC 8259 alone.
// Unlike CheckJson, this allows any depth, any exponent and half of a surrogate pair. It takes
// linear time and does not recurse.
bool FollowsJsonGrammar(std::string_view text);

}  // namespace belfry
