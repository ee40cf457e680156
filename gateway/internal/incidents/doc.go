// Package incidents follows the records, and decides what a person should hear of: one
// incident for each cause. docs/incidents.md gives the rules as users see them.
//
// All decisions are made by a board, which has no clock, disk or goroutine: records,
// rules, windows and the time go in, and changed incidents come out. A [Tracker] feeds it,
// stores what comes out, and passes the notifications on.
//
// # Guarantees
//
//   - A device that stays down past its rule's after is in exactly one open incident,
//     unless it is retired, blocked, never seen, off or in maintenance.
//   - A blip shorter than after tells nobody, and a flapping device stays one incident.
//   - A hub's devices are one incident, however they were lost.
//   - A restart, an overload or a failing disk is not blamed on devices, and time in which
//     the gateway did not run counts against none.
//   - A channel is told only of the devices whose rules name it, and is told of the end
//     of every incident whose opening it was told of.
//   - Incidents and acknowledgements survive a crash under their ids. A crash loses no
//     notification, and repeats none under a new key.
//   - Memory follows the devices that are down, and the writes follow what changed.
package incidents
