package session

import (
	"cmp"
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Defaults for a Config.
const (
	DefaultBuffer = 8 << 20
	DefaultRetain = 32 << 20
)

// Config describes a session.
type Config struct {
	Name    string
	Kind    string // what started it; "" means "session"
	Filters []pipe.Filter
	Notes   []event.Note // that it begins with

	Duration time.Duration // 0 means no end
	Idle     time.Duration // deletes it after so long with no cursor; 0 means never
	// StopOn, if set, sees each event on one goroutine, and ends the session by
	// returning true. Events written before the stop takes hold are kept too.
	StopOn func(*event.Record) bool

	Buffer, Retain int64 // bytes; 0 means the default
	// CollectEvery spares a session whose reader calls [Cursor.Poll] the usual wake-ups.
	CollectEvery time.Duration
	// LongLived is as in [pipe.Policy]. A session with no duration is, by itself,
	// and so is one of over ten minutes, such as the dashboard's, unless a request waits for it.
	LongLived bool
	// ForRequest marks a session whose only purpose is to answer one request. It discards
	// no other recording, and stays whole from its stop until it is deleted.
	ForRequest bool

	shared bool // see [Store.Join]
}

// longestWhile is the longest that a session can last and still have its end in sight.
const longestWhile = 10 * time.Minute

func (c *Config) isLongLived() bool {
	return c.LongLived || c.Duration == 0 && c.Kind == "session" || c.Duration > longestWhile && !c.ForRequest
}

// fit returns a size that the memory limit can honour.
func (s *Session) fit(name string, asked, usual, most int64) int64 {
	switch {
	case asked > most:
		s.setNote(name, fmt.Sprintf("%s is %s, not %s, to fit the server's memory limit.", name, parse.FormatSize(most), parse.FormatSize(asked)))
	case 0 < asked && asked < 1<<10: // dotnet-trace's --buffersize counts megabytes
		s.setNote(name, fmt.Sprintf("%s is the least that works, since %d counts bytes, and events will soon be lost. For megabytes, write %[2]dMiB.", name, asked))
	}
	return min(cmp.Or(max(asked, 0), usual), most)
}
