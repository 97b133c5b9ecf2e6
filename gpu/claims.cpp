#include "gpu/claims.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::string_view name_prefix = "trun1 ";
// A name has at most 107 bytes.
constexpr std::size_t resource_bytes_max = 48;
constexpr std::size_t user_bytes_max = 32;
constexpr std::size_t socket_name_bytes_max = 107;

std::string one_word(std::string_view text, std::size_t bytes_max) {
  std::string word = printable(text.substr(0, bytes_max));
  std::ranges::replace(word, ' ', '_');
  return word.empty() ? "-" : word;
}

/// Reads the fields after "trun1 KIND JOB SERIAL".
class NameFields {
 public:
  explicit NameFields(std::string_view name) : name_(name), words_(split(name, ' ')) {}

  [[nodiscard]] bool is(std::string_view kind, std::size_t fields) const {
    return words_.size() >= first_field + fields && words_[1] == kind;
  }
  [[nodiscard]] std::string job() const { return printable(words_.at(2), 20); }
  [[nodiscard]] std::string text(std::size_t at) const {
    return printable(words_.at(first_field + at));
  }
  [[nodiscard]] std::string rest(std::size_t at) const {
    return printable(std::string_view(words_.at(first_field + at).begin(), name_.end()));
  }
  [[nodiscard]] std::uint64_t number(std::size_t at, std::uint64_t most = UINT64_MAX) const {
    return std::min(parse_unsigned(words_.at(first_field + at)).value_or(0), most);
  }

 private:
  static constexpr std::size_t first_field = 4;
  std::string_view name_;
  std::vector<std::string_view> words_;
};

}  // namespace

std::string resource_name(std::string_view uuid) {
  return one_word(uuid.substr(uuid.size() - std::min(uuid.size(), resource_bytes_max)),
                  resource_bytes_max);
}

std::string Claimant::claim_name(const Claim& claim) const {
  return formatted("{}claim {} {} {} {} {}", name_prefix, job, serial, host, claim.amount,
                   claim.resource);
}

std::string Claimant::tag_name(const JobTag& tag) const {
  return formatted("{}job {} {} {} {} {}", name_prefix, job, serial, tag.since,
                   one_word(tag.user, user_bytes_max), tag.name)
      .substr(0, socket_name_bytes_max);
}

std::string Claimant::ticket_name(const Waiter& waiter) const {
  return formatted("{}ticket {} {} {} {:d} {}", name_prefix, job, serial, waiter.ticket.time,
                   waiter.holds_back, waiter.busy_gpus);
}

std::string Claimant::expiry_name(Instant expiry) const {
  return formatted("{}until {} {} {}", name_prefix, job, serial,
                   elapsed(Instant(), expiry).count());
}

void add_socket_names(std::string_view table, SocketNames& names) {
  const std::string marker = formatted(" @{}", name_prefix);
  for (const std::string_view line : split(table, '\n')) {
    const std::size_t at = line.find(marker);
    if (at != std::string_view::npos) names.emplace(line.substr(at + 2, socket_name_bytes_max));
  }
}

ClaimListing read_claim_names(const SocketNames& names, Instant now) {
  // Times stay far from overflow, and a ticket stays exact as a JSON number.
  constexpr std::uint64_t time_max = std::uint64_t{1} << 52;
  const auto expiry_max =
      static_cast<std::uint64_t>((elapsed(Instant(), now) + duration_max).count());
  ClaimListing listing;
  std::map<std::tuple<std::string, std::string, std::uint64_t>, std::uint64_t> amounts;
  std::map<std::string, Waiter> waiters;
  for (const std::string& name : names) {
    const NameFields fields(name);
    if (fields.is("claim", 3)) {
      std::uint64_t& amount = amounts[{fields.job(), fields.text(2), fields.number(0)}];
      amount = std::max(amount, fields.number(1, whole_gpu));
      listing.claim_names.push_back(name);
    } else if (fields.is("job", 3)) {
      listing.use.jobs[fields.job()] = {fields.text(1), fields.rest(2), fields.number(0, time_max)};
    } else if (fields.is("ticket", 3)) {
      Waiter& waiter = waiters[fields.job()];
      waiter = {{fields.number(0, time_max), fields.job()},
                waiter.holds_back || fields.number(1) != 0,
                fields.number(2)};
      listing.tickets[fields.job()].name = name;
    } else if (fields.is("until", 1)) {
      Instant& expiry = listing.tickets[fields.job()].expiry;
      expiry = std::max(expiry, Instant(Duration(fields.number(0, expiry_max))));
    }
  }
  for (const auto& [key, amount] : amounts) {
    listing.use.claims.push_back(
        {std::get<0>(key), std::get<1>(key), static_cast<std::uint32_t>(amount)});
  }
  for (const auto& [job, waiter] : waiters) {
    if (listing.tickets.at(job).expiry > now) listing.use.waiters.push_back(waiter);
  }
  std::ranges::sort(listing.use.waiters, {}, &Waiter::ticket);
  return listing;
}

bool has_room_for(const HostUse& use, const std::string& job, std::span<const Claim> claims) {
  return std::ranges::all_of(claims, [&](const Claim& claim) {
    std::uint64_t total = claim.amount;
    for (const HeldClaim& held : use.claims) {
      if (held.job != job && held.resource == claim.resource) total += held.amount;
    }
    return total <= claim.capacity;
  });
}

}  // namespace trun
