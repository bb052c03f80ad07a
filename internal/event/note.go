package event

import "strings"

// Note is one sentence that a reader should know to trust a recording. Code goes
// by its topic, and only people read its text.
type Note struct {
	// Topic is a subject, which is a provider, a parameter or "file", and then
	// perhaps a space and an aspect of it: "go.cpu engine".
	Topic string
	Text  string
}

// AspectEngine is the aspect of the notes that say how samples were taken.
const AspectEngine = "engine"

// The topics of notes about a file.
const (
	TopicCutShort = "file cut"
	TopicDamaged  = "file damage"
)

// TopicShowsLive is the topic of the note by which a profile shows live memory unless another mode is asked for.
const TopicShowsLive = "live " + AspectEngine

// Origin is what a recording was made from, if not by providers. It is the topic of a note that says what that cannot show.
type Origin string

// The origins.
const (
	FromTrace   Origin = "origin trace"
	FromProfile Origin = "origin profile"
	FromDump    Origin = "origin dump"
	FromPprof   Origin = "origin pprof" // a server that has only net/http/pprof
)

// Origin returns what the recording was made from, or "" if providers wrote it.
func (i *Info) Origin() Origin {
	for _, n := range i.Notes {
		if n.Subject() == "origin" {
			return Origin(n.Topic)
		}
	}
	return ""
}

// Subject returns what the note is about.
func (n Note) Subject() string {
	subject, _, _ := strings.Cut(n.Topic, " ")
	return subject
}

// Aspect returns the rest of the topic, or "".
func (n Note) Aspect() string {
	_, aspect, _ := strings.Cut(n.Topic, " ")
	return aspect
}

// MarshalText makes a note its sentence in JSON.
func (n Note) MarshalText() ([]byte, error) { return []byte(n.Text), nil }

// Texts returns the sentence of each note.
func Texts(notes []Note) (texts []string) {
	for _, n := range notes {
		texts = append(texts, n.Text)
	}
	return texts
}
