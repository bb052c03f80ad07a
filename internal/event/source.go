package event

import (
	"context"
	"errors"
	"io"
	"iter"
)

// ErrIdle is what a live Reader returns, once, before it would wait. It is the
// moment to flush. The next call waits.
var ErrIdle = errors.New("no event is ready")

// Reader is one reading of a recording, in time order.
type Reader interface {
	// Next returns the next record, [ErrIdle], io.EOF at the end, or another
	// error. The record and its payload are valid until the next call.
	Next() (*Record, error)
	// Info describes the recording. End and Notes may change until io.EOF.
	Info() Info
}

// ReadOptions says what part of a recording to read.
type ReadOptions struct {
	// After skips the events up to and including this Seq.
	After uint64
	// Follow goes on until the session ends. Otherwise reading stops at the present.
	Follow bool
	// Bulk adds the pieces of the recording's attachments.
	Bulk bool
	// Polling marks a read that is repeated every so often. It takes the pieces that have
	// arrived, which may be two seconds behind, and makes the runtime do nothing for it.
	Polling bool
	// Range keeps the records whose When lies in it, and the losses that may.
	Range Range
	// Focus lets a source leave out the events that were over before it, or began after it.
	// Unlike Range it is only to save time, and changes neither the losses nor Info.
	Focus Range
	// NeedsBulk, unless nil, says which attachments Bulk is for. A source may leave out the others.
	NeedsBulk func(*Schema) bool
	// NeedsStack, unless nil, says which events the reader needs the stack of. A source may
	// leave out the others, since naming frames is most of what it costs to read a session.
	// It is given the event without its stack and its Seq. Attachments keep their stacks.
	NeedsStack func(*Record) bool
}

// NoStacks is the NeedsStack of a reader that needs none.
func NoStacks(*Record) bool { return false }

// Source is a recording that can be read more than once: a session, a capture or a file.
type Source interface {
	// Read starts a reading, whose Next fails once ctx is done. done ends it.
	Read(ctx context.Context, o ReadOptions) (r Reader, done func(), err error)
}

// SourceFunc is a function that serves as a Source.
type SourceFunc func(ctx context.Context, o ReadOptions) (r Reader, done func(), err error)

// Read implements Source.
func (f SourceFunc) Read(ctx context.Context, o ReadOptions) (Reader, func(), error) {
	return f(ctx, o)
}

// Records iterates over what r has left. A failure is the last pair, with a nil record.
func Records(r Reader) iter.Seq2[*Record, error] { return Follow(r, nil) }

// Follow is Records for a live reader: it calls idle, unless that is nil, each time
// that r is about to wait. An error from idle ends the reading as a failure.
func Follow(r Reader, idle func() error) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for {
			record, err := r.Next()
			switch {
			case err == nil:
				if !yield(record, nil) {
					return
				}
				continue
			case errors.Is(err, io.EOF):
				return
			case errors.Is(err, ErrIdle):
				if idle == nil {
					continue
				}
				if err = idle(); err == nil {
					continue
				}
			}
			yield(nil, err)
			return
		}
	}
}

// Scan reads src once, and returns its description as it stands at the end.
func Scan(ctx context.Context, src Source, o ReadOptions, visit func(*Record)) (Info, error) {
	r, done, err := src.Read(ctx, o)
	if err != nil {
		return Info{}, err
	}
	defer done()
	for record, err := range Records(r) {
		if err != nil {
			return Info{}, err
		}
		visit(record)
	}
	return r.Info(), nil
}
