package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
)

const maxLastLogs = 20

// lastLogs keeps the latest log records, which are decoded only if there is a death to report.
type lastLogs struct {
	ring  [maxLastLogs]event.Record
	count int
}

func (l *lastLogs) add(r *event.Record) {
	kept := &l.ring[l.count%maxLastLogs]
	*kept = event.Record{Schema: r.Schema, Time: r.Time, Activity: r.Activity, Payload: append(kept.Payload[:0], r.Payload...)}
	l.count++
}

func (l *lastLogs) list() []death.LogLine {
	lines := []death.LogLine{}
	for i := max(l.count-maxLastLogs, 0); i < l.count; i++ {
		lines = append(lines, death.ReadLogLine(&l.ring[i%maxLastLogs]))
	}
	return lines
}

func logLines(logs []death.LogLine) []string {
	var lines []string
	for _, l := range logs {
		parts := []string{l.Time.Format("15:04:05.000"), l.Level, l.Message, l.Attrs}
		if l.Activity != 0 {
			parts = append(parts, fmt.Sprintf("(request %d)", l.Activity))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " "))
	}
	return section("Last logs:", lines)
}
