// Package file reads recordings that are NetTrace files: captures, downloads, and
// whatever a user names on the command line.
//
// A [Source] keeps its file open, so it can be read any number of times, by several
// goroutines at once, even after the file has been deleted or replaced. A [Reader] is
// one reading, and also serves a stream that can be read only once.
package file

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Source is a recording in a file. It implements [event.Source]. A damaged file reads as
// far as the damage, and then has a note with the topic [event.TopicDamaged].
type Source struct {
	// Strict makes damage a [DamageError] instead. It is set before any reading.
	Strict bool

	name   string
	data   Data
	budget memory.Budget

	indexed func() <-chan struct{} // nil unless Index was called; its channel is closed once index is set
	index   *nettrace.Index        // nil if it could not be made
}

// Data is the bytes of a file, as an *os.File gives them.
type Data interface {
	io.ReaderAt
	io.Closer
}

// New returns the source for data, which it closes when it is closed itself. name is for
// messages. Each reading charges its tables to budget, which may be nil.
func New(name string, data Data, budget memory.Budget) *Source {
	return &Source{name: name, data: data, budget: budget}
}

// Open returns the source for a path. A pipe or a device is read to its end first.
func Open(path string, budget memory.Budget) (*Source, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return New(path, f, budget), nil
	}
	defer f.Close()
	return Load(path, f)
}

// maxLoaded is how much of a stream is kept in memory.
const maxLoaded = 16 << 20

// Load returns the source for all that r gives. A large recording goes to a temporary file.
func Load(name string, r io.Reader) (*Source, error) {
	start, err := io.ReadAll(io.LimitReader(r, maxLoaded))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(start) < maxLoaded {
		return New(name, loaded{bytes.NewReader(start)}, nil), nil
	}
	f, err := os.CreateTemp("", "diagpipe.*.nettrace")
	if err != nil {
		return nil, fmt.Errorf("%s needs a temporary file, so set TMPDIR to a folder with room: %w", name, err)
	}
	_ = os.Remove(f.Name()) // so that a kill leaves nothing; Windows allows it only after Close
	spool := spooled{File: f}
	if spool.size, err = io.Copy(f, io.MultiReader(bytes.NewReader(start), r)); err != nil {
		_ = spool.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return New(name, spool, nil), nil
}

type loaded struct{ *bytes.Reader }

func (loaded) Close() error { return nil }

type spooled struct {
	*os.File
	size int64
}

func (s spooled) Size() int64 { return s.size }

func (s spooled) Close() error {
	defer func() { _ = os.Remove(s.Name()) }()
	return s.File.Close()
}

// Close releases the file. Readings that are under way may then fail.
func (s *Source) Close() { _ = s.data.Close() } // it was only read

// Index has the first reading start another, which makes an index. A range then costs only the
// parts of the file that it needs. Call Index before any reading, and stop before Close.
func (s *Source) Index() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.indexed = sync.OnceValue(func() <-chan struct{} {
		go func() {
			defer close(done)
			s.index, _ = nettrace.NewIndex(ctx, s.Bytes()) // a reading meets the same error, and reports it
		}()
		return done
	})
	return func() {
		cancel()
		<-s.indexed()
	}
}

// narrow has r skip what o does not need, if there is to be an index.
func (s *Source) narrow(ctx context.Context, r *Reader, o event.ReadOptions) error {
	if s.indexed == nil {
		return nil
	}
	done := s.indexed()
	if o.Range == (event.Range{}) && o.Focus == (event.Range{}) {
		return nil
	}
	select {
	case <-done: // which is no later than a reading without it would end
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.index != nil {
		r.file.Narrow(s.index, s.data, o)
	}
	return nil
}

// Bytes returns the file as it is stored.
func (s *Source) Bytes() io.Reader { return io.NewSectionReader(s.data, 0, 1<<62) }

// Read implements [event.Source].
func (s *Source) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	tables := memory.NewAccount(s.budget, 0)
	r, err := NewReader(ctx, s.name, s.Bytes(), Options{Salvage: !s.Strict, Memory: tables})
	if err == nil {
		err = s.narrow(ctx, r, o)
	}
	if err != nil {
		return nil, nil, err
	}
	return reading{selected(r, o), r}, tables.Close, nil
}

type reading struct {
	event.Reader
	file *Reader
}

// Warnings says, once r has been read, whether its recording was cut short or damaged. A file
// that has been repaired keeps its notes on that, but gives no warning.
func Warnings(r event.Reader) (warnings []string) {
	if r, ok := r.(reading); ok {
		return r.file.Warnings()
	}
	for _, note := range r.Info().Notes {
		if note.Topic == event.TopicDamaged || note.Topic == event.TopicCutShort {
			warnings = append(warnings, note.Text)
		}
	}
	return warnings
}

// Skim is [Source.Describe] for a file that may be huge: it is quick, and does not notice
// damage, though it refuses files that were joined. It also returns the file's size.
func (s *Source) Skim() (info event.Info, size int64, err error) {
	switch data := s.data.(type) {
	case interface{ Size() int64 }:
		size = data.Size()
	case *os.File:
		stat, err := data.Stat()
		if err != nil {
			return info, 0, err
		}
		size = stat.Size()
	}
	if size == 0 {
		return info, 0, errEmpty(s.name)
	}
	info, next, err := nettrace.Skim(s.data, size)
	if next != 0 {
		err = errJoined(next)
	}
	if err != nil {
		return info, 0, fmt.Errorf("%s: %w", s.name, err)
	}
	return info, size, nil
}

// Describe reads the file through, since only its last block says for certain how far it
// reaches and what went wrong.
func (s *Source) Describe(ctx context.Context) (event.Info, error) {
	return event.Scan(ctx, s, event.ReadOptions{}, func(*event.Record) {})
}
