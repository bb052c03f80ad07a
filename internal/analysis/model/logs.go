package model

import (
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
)

const maxLastLogs = 20

// LastLogs keeps the latest log records, which are decoded only when asked for.
type LastLogs struct {
	ring  [maxLastLogs]event.Record
	count int
}

func (l *LastLogs) add(r *event.Record) {
	kept := &l.ring[l.count%maxLastLogs]
	*kept = event.Record{Schema: r.Schema, Time: r.Time, Activity: r.Activity, Payload: append(kept.Payload[:0], r.Payload...)}
	l.count++
}

// Lines returns them, oldest first.
func (l *LastLogs) Lines() []death.LogLine {
	lines := []death.LogLine{}
	for i := max(l.count-maxLastLogs, 0); i < l.count; i++ {
		lines = append(lines, death.ReadLogLine(&l.ring[i%maxLastLogs]))
	}
	return lines
}
