// Package session keeps what sessions record.
//
// A [Store] belongs to one server. It starts sessions, names them, and holds
// their memory under the server's limit. Each [Session] has a task on the poll
// loop that collects its buffers into a log, which is a chain of segments. A
// [Cursor] reads a log at its own pace and holds nothing back: when it falls
// behind eviction, it is told exactly how much it missed. So every session is
// also a flight recorder, and nothing that reads can slow anything that writes.
//
// An analysis reads more than once, so it calls [Session.Hold] first (source.go).
//
// Lock order: a session's lifecycle, its collector's lock in eventpipe,
// Store.mu, Session.mu. Attachments are called with none of the last two held.
package session
