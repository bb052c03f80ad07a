//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package gowaits

import (
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func TestAPortableBuildSaysWhatItCannotTell(t *testing.T) {
	store := session.NewStore(session.Options{})
	defer store.Close()
	s, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: Name}}})
	if err != nil {
		t.Fatal(err)
	}
	s.Stop("stopped")
	info, err := event.Scan(t.Context(), s.Source(), event.ReadOptions{}, func(*event.Record) {})
	if notes := strings.Join(event.Texts(info.Notes), " "); err != nil || !strings.Contains(notes, "portable build") {
		t.Errorf("the notes are %q, with %v", notes, err)
	}
}
