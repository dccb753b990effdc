#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/image.hpp"

namespace poolshift::cli {

struct Listed {
    /// This is POOL/IMAGE if the list gives a pool, and otherwise the name as it was written.
    std::string text{};
    /// Errors quote this, as "line 3" or "item 3".
    std::string place{};
};

struct List {
    std::vector<Listed> images{};
    /// If the list was ambiguous, this says how it was read.
    std::string doubt{};
};

/// Reads one image a line, CSV with a header, or what `rbd ls [-l] --format json` prints, in
/// UTF-8 or UTF-16. `default_pool` gives the parts of a pool that its columns leave out.
List parse_list(std::string_view bytes, const std::optional<PoolSpec>& default_pool = {});

}  // namespace poolshift::cli
