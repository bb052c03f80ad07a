package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	maxLastLogs = 20
	maxLogText  = 400
)

// lastLogs keeps the latest log records, which are decoded only if there is a death to report.
type lastLogs struct {
	ring  [maxLastLogs]event.Record
	count int
}

// logLine is a log record in a death's evidence.
type logLine struct {
	Time     time.Time `json:"time"`
	Level    string    `json:"level"`
	Message  string    `json:"message"`
	Attrs    string    `json:"attrs,omitempty"`   // JSON, unless it was cut
	Activity uint64    `json:"request,omitempty"` // the request, or the span inside one, that logged it
}

func (l *lastLogs) add(r *event.Record) {
	kept := &l.ring[l.count%maxLastLogs]
	*kept = event.Record{Schema: r.Schema, Time: r.Time, Activity: r.Activity, Payload: append(kept.Payload[:0], r.Payload...)}
	l.count++
}

func (l *lastLogs) list() []logLine {
	lines := []logLine{}
	for i := max(l.count-maxLastLogs, 0); i < l.count; i++ {
		r := &l.ring[i%maxLastLogs]
		line := logLine{Time: time.Unix(0, r.Time).UTC(), Level: r.Schema.Level.String(), Message: clipLog(r.TextField("message")), Activity: r.Activity}
		if attrs, _ := r.Values()["attrs"].(event.JSON); string(attrs) != "{}" {
			line.Attrs = clipLog(string(attrs))
		}
		lines = append(lines, line)
	}
	return lines
}

func clipLog(text string) string {
	if len(text) <= maxLogText {
		return text
	}
	return strings.ToValidUTF8(text[:maxLogText], "") + "…"
}

func logLines(logs []logLine) []string {
	var lines []string
	for _, l := range logs {
		parts := []string{l.Time.Format("15:04:05.000"), l.Level, l.Message, l.Attrs}
		if l.Activity != 0 {
			parts = append(parts, fmt.Sprintf("(request %d)", l.Activity))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " "))
	}
	return section("Last logs (those of the last 100 ms may be missing):", lines)
}
