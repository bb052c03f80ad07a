// Package poll is the process's one loop for timers, wake-ups and file
// descriptors. It collects events into recordings and drains perf rings, but it
// knows nothing of either. It is for diagpipe's own use: [Acquire] takes a type
// that other programs cannot name.
//
// There are two things to put on a [Loop]. A [Task] runs when it is woken or its
// timer expires. A [Watch] runs when a descriptor is ready. Both may be added and
// removed from any goroutine while the loop runs, callbacks included.
// Callbacks run one at a time on the loop's goroutine, so none may block.
//
// # How it waits
//
// A goroutine that blocks in poll(2) keeps its P until the runtime takes it back,
// which a busy program pays for. So the loop never blocks there. It keeps the
// same descriptors in an epoll set, parks in Go's netpoller on the epoll
// descriptor, and then asks poll(2), with no timeout, which of them are ready.
//
// The read deadline of that descriptor is the loop's only timer, and also how
// goroutines wake it. Expiring a deadline readies the loop on the waker's own P,
// whereas a write to a descriptor waits for somebody to visit the netpoller, which
// in a saturated program is rare. With no timer set, the loop costs nothing.
//
// Where there is no epoll, or no descriptor is left for one, the loop parks on a
// channel. Tasks work as ever, and descriptors are refused.
//
// # When things go wrong
//
// Nothing is fatal. A descriptor that fails is reported to its callback and then
// dropped. A callback that panics, or an error from poll(2) that names no
// descriptor, is counted in [Status], and the loop goes on.
package poll
