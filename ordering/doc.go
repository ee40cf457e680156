// Package ordering runs tasks in parallel across keys and in turn within a key,
// on a pool of workers that grows and shrinks.
//
// A task is running from the moment it is handed to a worker, ready while it
// waits only for a worker, and blocked while it waits for an earlier task of
// its key. [Config] limits the ready and the blocked tasks; a running task
// counts against neither limit.
//
// # Guarantees
//
//   - Tasks with equal keys never overlap, and start in the order accepted.
//   - An accepted task runs once; a rejected task never runs.
//   - Submit never waits for a task. Tasks may call Submit, HasRoom and Stats,
//     and so may the holder of a lock that tasks take.
//   - Admission is exact: it does not depend on when goroutines are scheduled.
//   - A slow key occupies one worker at most.
//   - A key goes to the back of the line after each task.
//   - A task that panics or calls [runtime.Goexit] costs no worker and does not
//     hold up its key.
//   - Idle workers retire, even under a trickle of work.
//   - An idle pool keeps no timer ticking.
//   - Resize drops no accepted task, and Close drains them all.
//   - A steady load allocates nothing, and the memory of a burst is given back.
//
// Nothing is promised about order between different keys.
package ordering
