package pipe

import (
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/event"
)

// LogNote is a log line, already without its secrets.
type LogNote struct {
	Level                      event.Level
	LevelName, Message, Source string
	Attrs                      []byte // a JSON object
	Activity                   uint64
}

var logJournal atomic.Pointer[func(LogNote)]

// SetLogJournal has note called with each recorded log line, on the goroutine that logs it.
// Sessions collect their events later, which is too late for a line that os.Exit follows.
// A process has one journal. It must not keep Attrs, and may still be running after remove returns.
func SetLogJournal(note func(LogNote)) (remove func()) {
	logJournal.Store(&note)
	return func() { logJournal.CompareAndSwap(&note, nil) }
}

// HasLogJournal reports whether there is a journal, which may outlast every session.
func HasLogJournal() bool { return logJournal.Load() != nil }

// NoteLog gives a line to the journal, if there is one. Call it before the line's event is written.
func NoteLog(line LogNote) {
	if note := logJournal.Load(); note != nil {
		(*note)(line)
	}
}
