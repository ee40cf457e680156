// Package e2e tests rollcall from the outside, over real sockets on loopback.
// It has no code but its tests.
//
// Most tests start a gateway in the test process, where its counters can be
// read. Those about signals and crashes run the built binary. Those that use
// mosquitto_pub and mosquitto_sub skip where the two are not installed. Those named
// TestInterop run other real programs, and skip unless scripts/interop runs them.
//
// No test measures time. One that shows that something was not published causes
// a later event, waits for it, and looks at what came before.
package e2e
