// Package records keeps the engine's results in the tables of a store, restores
// them at a start, and lets others read and follow them.
//
// A [Writer] is the engine's side. A [Table] is everyone else's: it shows only
// what has been committed, and never takes the engine's lock.
//
// # Guarantees
//
//   - A device's uptime is stored in its record, so the two agree after a crash.
//   - A finished period's rows reach the disk no later than the first record of
//     the next period.
//   - A record that comes out of a damaged file does not claim that its device is there.
//   - A [Subscription] ends with the current record of every device, and never
//     gets an older record after a newer one.
package records
