// Moves a collective's data between ranks.
#pragma once

#include "worker/cpu/arithmetic.hpp"
#include "worker/cpu/waiter.hpp"

namespace trun::worker {

/// Sends on one link while it receives on another, and passes on what it receives as it comes.
/// Every ring, chain and exchange is one of these.
class Flow {
 public:
  struct Leg {
    Bytes target;
    const std::byte* own = nullptr;  ///< If set, what arrives is combined with this into `target`.
    bool passed_on = false;
  };

  explicit Flow(Waiter& waiter) : waiter_(waiter) {}

  /// The last flow must have finished. A link may be null if nothing goes that way.
  void begin(Link* to, Link* from, const Arithmetic* arithmetic = nullptr);
  /// Bytes go out in the order of the calls that name them.
  void send(ConstBytes bytes);
  void receive(const Leg& leg);

  /// Moves what it can without waiting, and tells whether anything did.
  bool advance();
  void finish_receiving();
  void finish();

 private:
  static constexpr std::size_t always_ready = SIZE_MAX;
  struct Transfer {
    ConstBytes bytes;
    std::size_t leg;  ///< This leg fills it.
  };

  [[nodiscard]] ConstBytes sendable() const;
  bool send_some();
  bool receive_some();
  void wait_for_progress();

  Waiter& waiter_;
  Link* to_ = nullptr;
  Link* from_ = nullptr;
  const Arithmetic* arithmetic_ = nullptr;
  std::vector<Transfer> parcels_;
  std::size_t parcel_ = 0;
  std::size_t sent_ = 0;
  std::vector<Leg> legs_;
  std::size_t leg_ = 0;
  std::size_t received_ = 0;
  std::vector<std::byte> inbox_;
  std::size_t split_bytes_ = 0;  ///< The inbox starts with this much of an incomplete element.
};

}  // namespace trun::worker
