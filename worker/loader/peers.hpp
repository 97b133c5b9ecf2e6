// The messages between the loaders of all ranks.
#pragma once

#include <atomic>
#include <functional>

#include "worker/core/roster.hpp"
#include "worker/links/tcp_mesh.hpp"

namespace trun::loader {

/// A loader's own links to all other ranks. Every rank makes the same exchanges on them, in the
/// same order. A link is read only while a message is due on it, so a rank that has done its part
/// may leave. After a call has thrown Error, only `close` is of use.
class Peers {
 public:
  /// This is called repeatedly while a rank is awaited, and may throw.
  using Waiting = std::function<void(Rank)>;
  /// Takes a message, and tells whether it is that rank's last of the exchange.
  using Take = std::function<bool(Rank, std::string_view)>;

  /// A message must start with this many spare bytes, in which `send` puts its size.
  static constexpr std::size_t prefix_bytes = sizeof(std::uint32_t);

  Peers(Rank rank, const std::vector<std::string>& endpoints, Descriptor listener,
        const std::string& key);

  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(peers_.size()); }
  /// Counts the finished exchanges. Any thread may ask.
  [[nodiscard]] std::uint64_t exchanges() const { return exchanges_; }
  void on_waiting(Waiting waiting) { waiting_ = std::move(waiting); }
  void close() { peers_.clear(); }

  /// Begins an exchange in which every other rank, or only one, sends to this one.
  void expect(Take take, std::optional<Rank> only = std::nullopt);
  void send(Rank to, std::string prefixed_message);
  /// Waits while more than `bytes` are still to be sent. Unless it has to wait, it takes in
  /// messages only as long as `has_room` holds.
  void drain_to(std::size_t bytes, const std::function<bool()>& has_room);
  void finish();

  // Each of the next three is a whole exchange. Rank 0 is the root.
  [[nodiscard]] std::vector<std::string> allgather(const std::string& own);
  void gather(const std::string& own, const std::function<void(Rank, std::string_view)>& take);
  [[nodiscard]] std::string broadcast(std::string own);

 private:
  using Message = std::shared_ptr<const std::string>;
  struct Peer {
    std::unique_ptr<Link> link;
    std::deque<Message> outgoing;
    std::size_t sent = 0;  ///< This much of the first outgoing message is sent.
    bool expected = false;
    std::string incoming;
    std::size_t received = 0;
  };

  [[nodiscard]] static Message seal(std::string prefixed_message);
  void queue(Peer& peer, Message message);
  void send_to_all(const std::string& body);
  bool write_some(Peer& peer);
  /// Reads up to the end of one message.
  bool read_some(Peer& peer);
  bool advance();
  void sleep();

  Rank rank_;
  TcpMesh mesh_;
  std::vector<Peer> peers_;
  Waiting waiting_;
  Take take_;
  std::uint32_t expected_ = 0;
  std::size_t unsent_bytes_ = 0;
  std::atomic<std::uint64_t> exchanges_ = 0;
};

}  // namespace trun::loader
