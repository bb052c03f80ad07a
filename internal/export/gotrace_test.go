package export

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// pieceReader reads the pieces of some generations.
type pieceReader struct {
	event.Reader
	left []*event.Record
}

func (p *pieceReader) Next() (*event.Record, error) {
	if len(p.left) == 0 {
		return nil, io.EOF
	}
	r := p.left[0]
	p.left = p.left[1:]
	return r, nil
}

func TestAGoTraceDownloadKeepsTheLatestGenerationsThatFit(t *testing.T) {
	const size, generations = 1 << 20, 5
	for _, fit := range []int{0, 2, generations} {
		var src pieceReader
		for n := range byte(generations) {
			g := gotrace.Generation{Number: uint64(n), Data: bytes.Repeat([]byte{n}, size)}
			g.Pieces(func(r *event.Record) bool {
				src.left = append(src.left, &event.Record{Schema: r.Schema, Payload: bytes.Clone(r.Payload)})
				return true
			})
		}
		var out bytes.Buffer
		var notes string
		account := memory.NewAccount(nil, int64(fit*size+size/2))
		err := writeGoTrace(&out, &src, Options{Memory: account, Note: func(text string) { notes += text }})
		if fit == 0 {
			if !errors.Is(err, gotrace.ErrNoRoom) || out.Len() > 0 {
				t.Errorf("with no room: %v, and %d bytes", err, out.Len())
			}
			continue
		}
		if err != nil || out.Len() != fit*size-(fit-1)*gotrace.HeaderSize || int(out.Bytes()[0]) != generations-fit {
			t.Errorf("with room for %d: %v, and %d bytes", fit, err, out.Len())
		}
		if account.Held() < int64(out.Len()) || strings.Contains(notes, "memory limit") != (fit < generations) {
			t.Errorf("with room for %d: %d bytes are charged, and the notes are %q", fit, account.Held(), notes)
		}
	}
}
