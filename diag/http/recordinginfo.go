package diaghttp

import (
	"net/http"

	"github.com/diagpipe/diagpipe/internal/event"
)

// recordingInfo is what a session and a capture both say about themselves.
type recordingInfo struct {
	Process event.Process `json:"process"`
	Taken   []event.Taken `json:"taken"`
	Notes   []topicalNote `json:"notes"`
}

// topicalNote is an [event.Note] with its topic, which other answers leave out.
type topicalNote struct {
	Subject string `json:"subject"`
	Aspect  string `json:"aspect,omitempty"`
	Text    string `json:"text"`
}

func recordingInfoRoute() route {
	return route{
		method: http.MethodGet, path: "/info", summary: "The process that was recorded, the providers and roles that were taken, and the notes by topic.",
		returns: recordingInfo{}, handle: serveRecordingInfo,
	}
}

func serveRecordingInfo(c *call) error {
	src, err := c.source()
	if err != nil {
		return err
	}
	r, err := c.read(src, event.ReadOptions{})
	if err != nil {
		return err
	}
	info := r.Info()
	answer := recordingInfo{Process: info.Process, Taken: append([]event.Taken{}, info.Taken...), Notes: []topicalNote{}}
	for _, note := range info.Notes {
		answer.Notes = append(answer.Notes, topicalNote{note.Subject(), note.Aspect(), note.Text})
	}
	return c.reply(answer)
}
