// Package uptime adds up how devices spent a range of days, from their outages and the maintenance
// windows. It stores nothing of its own, but still reads the daily totals that format 1 kept.
//
// # Guarantees
//
//   - Up, down, planned and unknown make the period, for each device, group and day, in any time zone.
//   - The outages of a period make its time down and planned.
//   - A window counts however late it was added, and overlapping windows count once.
//   - Days of format 1 stay readable, as UTC days. Writing one twice counts it once, and a damaged
//     one adds nothing.
//   - Those files keep within a number of dates and of bytes. The oldest go first, and the wall
//     clock is not asked, so a wrong one deletes nothing.
package uptime
