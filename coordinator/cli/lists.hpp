#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace poolshift::cli {

struct Listed {
    /// POOL/IMAGE if the list gives a pool; otherwise as it stands there.
    std::string text{};
    /// "line 3" or "item 3", for an error.
    std::string place{};
};

/// Reads one image a line, CSV with a header, or what `rbd ls [-l] --format json` prints, in
/// UTF-8 or UTF-16.
std::vector<Listed> parse_list(std::string_view bytes);

}  // namespace poolshift::cli
