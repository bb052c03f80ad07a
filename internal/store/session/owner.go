package session

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// owner is a session as its built-in providers see it. It implements [pipe.Owner].
type owner struct{ s *Session }

// note is one sentence that a session says about itself.
type note struct{ topic, text string }

func (o owner) Note(topic, text string) { o.s.setNote(topic, text) }

func (o owner) Drop(count uint64) { o.s.pipe.Drop(count) }

func (o owner) Attach(a pipe.Attachment) {
	o.s.mu.Lock()
	defer o.s.mu.Unlock()
	o.s.attachments = append(o.s.attachments, a)
}

// Reserve keeps count, so that discarding the session gives back whatever is left.
func (o owner) Reserve(bytes int64) bool {
	s := o.s
	if !s.store.Reserve(bytes) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.discarded {
		s.store.Release(bytes)
		return false
	}
	s.reserved += bytes
	return true
}

func (o owner) Release(bytes int64) {
	s := o.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.discarded {
		s.reserved -= bytes
		s.store.Release(bytes)
	}
}

func (s *Session) setNote(topic, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.notes, func(n note) bool { return n.topic == topic }); i >= 0 {
		s.notes[i].text = text
	} else {
		s.notes = append(s.notes, note{topic, text})
	}
}

func (s *Session) currentNotes() (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.notes {
		if n.text != "" {
			texts = append(texts, n.text)
		}
	}
	return texts
}
