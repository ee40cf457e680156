// Package gateway is an MQTT broker that knows which devices are there. It turns
// connects, disconnects, binds and unbinds into a stored record per device, and
// publishes it as a retained message on presence/<id>.
//
// # Guarantees
//
//   - Ordered: one device's events are evaluated one at a time, in arrival order.
//     A slow device occupies one worker at most.
//   - Fenced: the end of an older connection never undoes a newer bind.
//   - Durable first: a record is on disk before any subscriber sees it, and seq
//     never goes back, even after a crash.
//   - Complete: a subscriber that asks for retained messages and goes on reading
//     ends with the current record of every device that its filter matches, and
//     never gets an older record after a newer one.
//   - Bounded: under overload memory stays capped and rejected devices read as
//     not reporting. Then they heal: see [PoolConfig].
//
// # Embedding
//
// Take a [Config] from [DefaultConfig] or [LoadConfig] and pass it to [Start],
// which returns once clients are being served. [Gateway.Close] stops in order;
// if the process ends without it, the next start treats that as a crash. The
// package handles no signals: call [Gateway.Reload] to apply a new config.
//
// Records are read as any other program reads them: by subscribing to
// presence/# at one of [Gateway.Addrs], or from the API at [Gateway.HTTPAddr].
//
// A gateway locks its database, and keeps other files beside it. Several can run
// in one process if each has its own storage path and addresses.
package gateway
