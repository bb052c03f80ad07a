// Package capture keeps recordings once their session has let them go: what
// triggers save, and the file that a process writes from start-up.
//
// A capture is one NetTrace file, whose header also says what set it off. There
// is no index beside the files. So the list is right after a restart or a crash,
// when several processes share a folder, and when somebody removes a file by hand.
// With no folder, the same bytes are kept in memory, under the server's limit.
//
// Saving never costs an earlier capture anything until it has worked: only a
// capture that is whole and in place pushes the oldest out of the quota.
package capture

import (
	"crypto/rand"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

// Cause says why a capture was made.
type Cause struct {
	Trigger string    `json:"trigger"` // the rule's id in the process that saved it
	Name    string    `json:"name,omitempty"`
	When    string    `json:"when"`
	Time    time.Time `json:"time"` // of the event that met the condition
	Seq     uint64    `json:"seq"`  // of that event
}

// Capture describes a saved recording. It is the capture object of the HTTP API.
type Capture struct {
	ID string `json:"id"`
	Cause
	From      time.Time     `json:"from"`
	To        time.Time     `json:"to"`
	Providers string        `json:"providers"`
	Bytes     int64         `json:"bytes"`
	Storage   string        `json:"storage"`
	File      string        `json:"file,omitempty"` // within the folder
	Process   event.Process `json:"process"`
	Notes     []string      `json:"notes,omitempty"`
	Error     string        `json:"error,omitempty"` // why it cannot be read
	// Death is set for the black box of a process that died. File is then a directory in the black box's folder.
	Death *death.Death `json:"death,omitempty"`
}

// An id is the time in UTC, so that names sort, and enough chance that processes
// sharing a folder do not collide. Files with other names are not ours to touch.
const idTime = "20060102-150405"

// parseID returns the time in an id, and reports whether it is one.
func parseID(id string) (time.Time, bool) {
	if len(id) != len(idTime)+9 {
		return time.Time{}, false
	}
	t, err := time.Parse(idTime+"-", id[:len(idTime)+1])
	return t, err == nil && strings.Trim(id[len(idTime)+1:], "0123456789abcdef") == ""
}

// IsID reports whether a name has the form of a capture's id.
func IsID(name string) bool {
	_, ok := parseID(name)
	return ok
}

// NewID returns an id for a capture of this time.
func NewID(t time.Time) string {
	var chance [4]byte
	rand.Read(chance[:])
	return t.UTC().Format(idTime) + "-" + hex.EncodeToString(chance[:])
}

func (c Cause) tags() map[string]string {
	return map[string]string{
		"trigger": c.Trigger,
		"when":    c.When,
		"time":    c.Time.UTC().Format(time.RFC3339Nano),
		"seq":     strconv.FormatUint(c.Seq, 10),
	}
}

// describe fills c in from a file's header.
func (c *Capture) describe(r *nettrace.Reader) {
	info := r.Info()
	c.Trigger, c.When, c.Name = r.Tag("trigger"), r.Tag("when"), info.Name
	c.Seq, _ = strconv.ParseUint(r.Tag("seq"), 10, 64)
	if t, err := time.Parse(time.RFC3339Nano, r.Tag("time")); err == nil {
		c.Time = t
	}
	c.From, c.To = time.Unix(0, info.Start).UTC(), time.Unix(0, info.End).UTC()
	c.Providers, c.Process, c.Notes = info.Providers, info.Process, event.Texts(info.Notes)
}
