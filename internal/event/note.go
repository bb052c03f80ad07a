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
