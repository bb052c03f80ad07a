package main

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

// recording is one that can be read more than once. It implements event.Source.
type recording struct {
	fileset.Recording
	env    *env
	set    *fileset.Set // all that its folder holds
	warned sync.Once
}

// openRecording opens a file, "-", or the recording of a folder that matters most.
func openRecording(e *env, path string) (*recording, error) {
	set := new(fileset.Set)
	if err := addFiles(e, set, path); err != nil {
		set.Close()
		return nil, err
	}
	r := &recording{Recording: set.Recordings[0], env: e, set: set}
	if len(set.Recordings) > 1 {
		e.say("%s holds %d recordings; this is %s, which ends at %s. diagpipe sessions lists them, and diagpipe view shows them all.",
			path, len(set.Recordings), r.ID, r.To.Format(time.RFC3339))
	}
	return r, nil
}

// loadRecording keeps a download in memory.
func loadRecording(e *env, name string, body io.Reader) (*recording, error) {
	set := new(fileset.Set)
	if err := set.AddStream(name, body); err != nil {
		return nil, err
	}
	return &recording{Recording: set.Recordings[0], env: e, set: set}, nil
}

func (r *recording) close() { r.set.Close() }

// Read implements event.Source, and warns once if the file turns out to be cut or damaged.
func (r *recording) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	reader, done, err := r.Source.Read(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	return reader, func() {
		notes := reader.Info().Notes
		if i := slices.IndexFunc(notes, func(n event.Note) bool { return n.Topic == event.TopicDamaged || n.Topic == event.TopicCutShort }); i >= 0 {
			r.warned.Do(func() { r.env.say("warning: %s: %s", r.File, notes[i].Text) })
		}
		done()
	}, nil
}

// asFile returns the recording as one NetTrace file. Closing that closes the recording.
func (r *recording) asFile() io.ReadCloser {
	out, in := io.Pipe()
	go func() {
		defer r.close()
		reader, done, err := r.Source.Read(r.env.stop, event.ReadOptions{Bulk: true})
		if err == nil {
			defer done()
			err = nettrace.Write(in, reader)
		}
		in.CloseWithError(err)
	}()
	return out
}
