#pragma once

#include <vector>

#include "coordinator/move/hosts.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// All that planning looks at.
struct Planning {
    const Config& config;
    const RetiredIndex& retired;
    ImageReader& storage;
    Inspection& hosts;
    int level = fleet_level().writing;
};

struct Planned {
    Route route{};
    /// Something that should pass by itself, and has to before the copy starts.
    std::optional<Problem> delay{};
    /// The plan's notes have these too.
    std::vector<std::string> warnings{};
    std::vector<VolumeUser> guests{};
    struct {
        std::uint64_t size = 0;
        std::string data_pool{};
    } source{};
};

/// Where the request asks the image to go. Throws if the request itself is wrong.
ImageSpec destination_of(const MoveRequest& request, const VolumeTypes& types);

/// Runs every check and changes nothing. Throws the reason if the move is refused.
Planned plan_move(const MoveRequest& request, const Planning& planning);

/// Throws unless the fleet is at level 2. `what` needs it.
void require_level_2(int level, std::string_view what);
void check_bandwidth(std::uint64_t bandwidth);
void require_pool(PoolReader& storage, const PoolSpec& pool);
/// Whether nothing would be lost with this image.
bool is_empty(ImageReader& storage, const ImageRef& image);
/// Throws `name-taken` if it is not.
void require_empty(ImageReader& storage, const ImageRef& image, const ImageSpec& name);

}  // namespace poolshift
