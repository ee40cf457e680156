// Package records keeps the engine's results in the tables of a store, restores
// them at a start, and lets others read and follow them.
//
// A [Writer] is the engine's side. A [Table] is everyone else's: it shows only
// what has been committed, and never takes the engine's lock.
//
// # Guarantees
//
//   - The uptime that format 1 kept in the records reaches the disk as a [Sheet] no later
//     than the first record that replaces one of them.
//   - A record that comes out of a damaged file does not claim that its device is there.
//   - A [Subscription] ends with the current record of every device, and never
//     gets an older record after a newer one.
package records
