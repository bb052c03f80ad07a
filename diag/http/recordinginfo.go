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
		params:  []param{{name: "whole", kind: boolKind(), summary: "Read a file through, for its last notes and for any cut or damage."}},
		returns: recordingInfo{}, handle: serveRecordingInfo,
	}
}

func serveRecordingInfo(c *call) error {
	src, err := c.source()
	if err != nil {
		return err
	}
	info, err := c.describe(src, arg[bool](c, "whole") && src.session == nil)
	if err != nil {
		return err
	}
	return c.reply(recordingInfo{Process: info.Process, Taken: append([]event.Taken{}, info.Taken...), Notes: topical(info.Notes)})
}

func (c *call) describe(src *source, whole bool) (event.Info, error) {
	if whole {
		if err := c.beginLongResponse(0); err != nil {
			return event.Info{}, err
		}
		return event.Scan(c.ctx, src, event.ReadOptions{Range: event.Range{To: 1}}, func(*event.Record) {}) // no event is of use
	}
	r, err := c.read(src, event.ReadOptions{})
	if err != nil {
		return event.Info{}, err
	}
	return r.Info(), nil
}

func topical(notes []event.Note) []topicalNote {
	list := []topicalNote{}
	for _, note := range notes {
		list = append(list, topicalNote{note.Subject(), note.Aspect(), note.Text})
	}
	return list
}
