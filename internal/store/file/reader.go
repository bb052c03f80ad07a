package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/query"
)

// Options says how to read a file.
type Options struct {
	// Salvage takes damage for the end of the file, and adds a note in place of an error.
	Salvage bool
	// Memory, if set, is charged for the reader's tables.
	Memory *memory.Account
}

// Reader is one reading of a file, with its attachments. It implements [event.Reader].
type Reader struct {
	name    string
	salvage bool
	input   *countingReader
	buffer  *bufio.Reader // over input, and shared with file
	file    *nettrace.Reader

	lastTime int64
	damage   string
	err      error // what Next returns from now on
}

// DamageError is a fault in a file, past its header.
type DamageError struct{ error }

func (e DamageError) Unwrap() error { return e.error }

// NewReader reads the header of the file that src gives. name is for messages.
// Reading fails once ctx is done.
func NewReader(ctx context.Context, name string, src io.Reader, o Options) (*Reader, error) {
	r := &Reader{name: name, salvage: o.Salvage, input: &countingReader{ctx: ctx, src: src}}
	r.buffer = bufio.NewReader(r.input)
	_, err := r.buffer.Peek(1)
	if errors.Is(err, io.EOF) {
		return nil, errEmpty(name)
	}
	if err == nil {
		r.file, err = nettrace.NewReader(r.buffer)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.file.Charge(o.Memory)
	return r, nil
}

func errEmpty(name string) error {
	return fault.Invalid.Errorf("%s is empty, so it holds no recording; check that the download or the copy worked", name)
}

// Next implements [event.Reader].
func (r *Reader) Next() (*event.Record, error) {
	if r.err != nil {
		return nil, r.err
	}
	if r.input.ctx.Err() != nil {
		return nil, context.Cause(r.input.ctx)
	}
	record, err := r.file.Next()
	if err == nil {
		r.lastTime = record.Time
		return record, nil
	}
	if errors.Is(err, io.EOF) {
		err = r.checkEnd()
	}
	switch {
	case err == nil:
		r.err = io.EOF
	case fault.KindOf(err) != fault.Invalid:
		r.err = fmt.Errorf("%s: %w", r.name, err)
	case r.salvage:
		r.damage, r.err = fmt.Sprintf("The recording ends early, at damage to its file: %v", err), io.EOF
	default:
		r.err = fmt.Errorf("%s: %w", r.name, DamageError{err})
	}
	return nil, r.err
}

// checkEnd returns an error if another recording follows the one that has been read.
func (r *Reader) checkEnd() error {
	const magic = "Nettrace"
	if next, _ := r.buffer.Peek(len(magic)); string(next) != magic {
		return nil
	}
	return errJoined(r.input.count - int64(r.buffer.Buffered()))
}

func errJoined(at int64) error {
	return fault.Invalid.Errorf("a second recording begins at byte %d, as when files are joined with cat, and a file can hold only one; "+
		"read each by itself, or split them with head -c %[1]d and tail -c +%d", at, at+1)
}

// Info implements [event.Reader].
func (r *Reader) Info() event.Info {
	info := r.file.Info()
	if r.damage != "" {
		info.End = max(r.lastTime, info.Start)
		info.Notes = append(slices.Clip(info.Notes), event.Note{Topic: event.TopicDamaged, Text: r.damage})
	}
	return info
}

// Warnings says, once Next has returned io.EOF, whether the file was cut short or damaged.
// The same sentences are the last of the notes.
func (r *Reader) Warnings() []string {
	return slices.DeleteFunc([]string{r.file.Warning(), r.damage}, func(s string) bool { return s == "" })
}

// countingReader counts the bytes that it gives, and fails once ctx is done.
type countingReader struct {
	ctx   context.Context
	src   io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	n, err := c.src.Read(p)
	c.count += int64(n)
	return n, err
}

// selected returns the records of r that a stopped session's cursor would give for o.
func selected(r event.Reader, o event.ReadOptions) event.Reader {
	return query.Filter(&resumed{Reader: r, after: o.After, bulk: o.Bulk}, o.Range, nil)
}

// resumed leaves out the records that a reader has had already, or has no use for.
type resumed struct {
	event.Reader
	after uint64
	bulk  bool
}

func (r *resumed) Next() (*event.Record, error) {
	for {
		record, err := r.Reader.Next()
		switch {
		case err != nil:
			return nil, err
		case record.Schema.Bulk:
			if r.bulk {
				return record, nil
			}
		case record.Schema == event.EndSchema:
			return record, nil
		case record.Seq > r.after:
			if count, cause := record.Lost(); count > record.Seq-r.after {
				return new(event.NewLost(record.Seq, record.Time, record.Seq-r.after, cause)), nil
			}
			return record, nil
		}
	}
}
