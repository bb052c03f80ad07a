package session

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// restAfter is how long a shared session has had no reader when its costly providers pause.
const restAfter = 10 * time.Second

// Join returns the running shared session that has the name in config, or else starts it.
// Such a session outlives its readers cheaply: while it has none, it rests.
func (st *Store) Join(config Config) (s *Session, started bool, err error) {
	if config.Name == "" {
		return nil, false, fault.Invalid.Errorf("a shared session is found by its name, so give it one")
	}
	st.joining.Lock()
	defer st.joining.Unlock()
	for _, s := range st.List() {
		if s.config.shared && s.config.Name == config.Name && !s.isDone() {
			return s, false, nil
		}
	}
	config.shared = true
	s, err = st.Start(config)
	return s, err == nil, err
}

// restIfUnread is called after restAfter with no reader, and when a reader comes.
func (s *Session) restIfUnread() {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	s.mu.Lock()
	unread := s.cursors == 0
	s.mu.Unlock()
	if unread != s.resting && !s.isDone() {
		s.resting = unread
		s.pipe.Rest(unread)
	}
}
