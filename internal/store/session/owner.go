package session

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// owner is a session as its built-in providers see it. It implements [pipe.Owner].
type owner struct{ s *Session }

func (o owner) Note(topic, text string) { o.s.setNote(topic, text) }

func (o owner) Drop(count uint64) { o.s.pipe.Drop(count) }

func (o owner) Attach(a pipe.Attachment) {
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	o.s.attachments = append(o.s.attachments, a)
}

func (o owner) Memory() *memory.Account { return o.s.account }

func (s *Session) setNote(topic, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.notes, func(n event.Note) bool { return n.Topic == topic }); i >= 0 {
		s.notes[i].Text = text
	} else {
		s.notes = append(s.notes, event.Note{Topic: topic, Text: text})
	}
}

func (s *Session) currentNotes() (notes []event.Note) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.notes {
		if n.Text != "" {
			notes = append(notes, n)
		}
	}
	return notes
}
