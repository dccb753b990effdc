#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/image.hpp"

namespace poolshift::cli {

struct Listed {
    /// POOL/IMAGE if the list gives a pool; otherwise as it stands there.
    std::string text{};
    /// "line 3" or "item 3", for an error.
    std::string place{};
};

struct List {
    std::vector<Listed> images{};
    /// How something was read that could be meant otherwise, if anything was.
    std::string doubt{};
};

/// Reads one image a line, CSV with a header, or what `rbd ls [-l] --format json` prints, in
/// UTF-8 or UTF-16. `default_pool` gives the parts of a pool that its columns leave out.
List parse_list(std::string_view bytes, const std::optional<PoolSpec>& default_pool = {});

}  // namespace poolshift::cli
