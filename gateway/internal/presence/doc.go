// Package presence is the engine that decides which devices are there. Front
// ends feed it through links, and it hands each result to a [Store]. It knows
// nothing of MQTT, HTTP or the disk.
//
// # Guarantees
//
//   - One device's events are evaluated one at a time, in the order in which they
//     happened, and an earlier event's result never replaces a later one's.
//   - The end of an older link never undoes what a newer link has bound.
//   - No call waits for a [Service] or for the store's disk. An event that the
//     pool has no room for makes its device read as overloaded.
//   - Every overload ends once the pool has room, unless retries are turned off.
//   - Work that the engine makes in bulk, such as evaluating a lost hub's
//     devices, does not overload the pool.
//   - A blocked id is never bound, and a device that is on the roster or blocked is never forgotten.
//   - An id follows one origin at a time, and the word of another is reported.
//   - While an origin cannot be seen, none of its devices' heartbeats and leases runs out.
//   - Deadlines count only the time on the run clock, and none passes while the
//     process is catching up after a stall.
//
// The two about origins are tested through real brokers, in package remote.
//
// # Locking
//
// The engine has one mutex, which is what puts events in order: under it an event
// changes the bindings, gets its number and enters the pool. Some events for which
// no [Service] has to be asked are saved right there instead: a client's own while
// the pool is empty, and a remote's retained states. The locks of the pool and of
// the store are taken under the engine's, and neither of those waits. Log lines are
// written after it is released, and work that concerns many devices releases it
// after every 1,024 of them.
package presence
