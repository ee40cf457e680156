// Package outages keeps when each device was not reporting, and why. Lists of outages, uptime
// reports and the trend are all read from it, so they agree.
//
// Everything is kept on the archive's own clock, which runs only while the gateway does and never
// steps. A timeline gives it dates when a question is asked. Time that has no place on that clock,
// because the gateway was stopped or stalled, is unknown.
//
// The current day is in memory, and the journal of the records is its log: a change costs no write
// of its own. A state file notes how far the journal has been read, and a start reads on from there.
// A day that is over becomes a segment, which is a file that is sorted by device and never changed.
//
// # Guarantees
//
//   - No committed change is missed, also in a burst or after a crash. The journal keeps what the
//     state file lacks, up to about two changes for each device on top of its usual history.
//   - An outage keeps its start and its first reason over restarts, days and unknown time.
//   - A flapping device's outages are folded past 100 a day, and keep their seconds.
//   - A step of the wall clock makes no negative outage, and deletes nothing.
//   - The files keep within a number of days and of bytes. The oldest go first.
//   - What a damaged or missing file held is unknown, and never counts as up.
//   - Nothing is written while no record changes.
//   - A device that is forgotten and comes back has no past.
package outages
