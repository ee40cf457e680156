// Package broker is an MQTT 3.1, 3.1.1 and 5 broker. It tells a [Handler] exactly
// when each connection begins and ends, and serves a [Feed] as retained messages.
//
// # Guarantees
//
//   - A client id has one connection. When another takes it over, the Handler
//     hears of the new one before it hears that the old one ended.
//   - A client id never passes to an earlier CONNECT, however long the Handler takes,
//     nor on Linux to one whose client has given up waiting.
//   - Time in which the broker is not reading counts against no client.
//   - Every Peer that was attached is detached once, with the real cause,
//     whatever the client sent.
//   - A subscriber that goes on reading ends with the current message of every
//     retained topic that it asked for, and never gets an older one after a newer.
//     Outside the Feed, a change that its queue has no room for is lost to it:
//     see [Limits].
//   - No client can publish under the Feed's root, by will or otherwise.
//   - Nobody waits for a subscriber that stalls, and no backlog costs a
//     subscriber that keeps up a message.
//   - A message is in memory once, however many subscribers wait for it.
//   - Large packets are read in bounded memory. So that sending is bounded too, every
//     subscriber is sent less at a time while many are stalled: see [Limits].
//   - With [Config].ParkIdle on Linux, an idle connection has no goroutine and no buffer,
//     unless it has a layer between the broker and TCP that is not this module's.
//   - A session that outlives its connection survives [Broker.Close] whole. A
//     crash loses no subscription that was acknowledged, and the session is then
//     sent the Feed's current messages.
//   - With a [QueueLog], what waits for such a session is on disk within a second and
//     no longer in memory, and a crash delivers no QoS 2 message of it twice. What is
//     delivered promptly is never written. Without one, a crash loses those messages.
//   - A QueueLog that fails or hangs holds up no publisher.
//   - A client that connects and subscribes as it did before causes no write.
//   - A panic while a connection is served is logged with its stack, and ends
//     only that connection.
package broker

// The broker is made of parts that each own their state and their lock.
//
//	acceptor      the listeners, and the goroutine that reads each connection
//	pendingConns  the connections that have yet to send CONNECT
//	handshaker    answers CONNECT
//	conn          one connection: its socket, its packetReader and why it ends
//	parking       stands in for that goroutine while a client is idle; the poller ends the wait
//	intake        the memory of the large packets that are being read, and who waits for it
//	dispatcher    acts on a connection's packets after CONNECT
//	throttle      holds a connection to MaxPublishRate
//	sender        moves a session's messages to its connection, a batch at a time
//	sessionTable  who owns each client id; when sessions expire and wills are due
//	session       one client's subscriptions, outbox and feedReader
//	router        the index of all subscriptions; passes a message to their sessions
//	queueBudget   the memory that all outboxes share, and who pays when it is used up
//	transitBudget the memory that sending takes beside messages, and the pace that it allows
//	journal       moves what waits for persistent sessions to the QueueLog, through the
//	              durableQueue of each; its cleaner frees the log, and a fetcher reads it
//	retainedStore the retained messages outside the Feed
//
// Locks are taken in this order, and any of them may be skipped:
//
//	sessionTable.mu, claim.publishing, router.mu, retainedStore.mu,
//	queueBudget.reclaiming, session.mu
//
// The locks of subackQueue, sender, socket and refusalCounts may be taken under any of
// those, in that order, and so may queueBudget.mu, messageCache.mu and journal.mu.
// Apart from all these, acceptor.mu comes before pendingConns.mu. The locks of
// intake and parking may be taken under any other; parking.mu comes before poller.mu and
// deadlines.mu, and that before alarms.mu.
//
// A lock that is held while the Handler, a Peer, the Feed, a Store or a net.Conn
// is called is released by defer, so that a panic there leaves none held.
