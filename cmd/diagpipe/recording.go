package main

import (
	"context"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/file"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

// recording is one that a command has opened. It implements event.Source.
type recording struct {
	fileset.Recording
	env        *env
	set        *fileset.Set // all that its folder holds
	downloaded bool
	isLog      bool // its set is the several dumps of one text

	warnOnce sync.Once
	warned   []string
}

// isFile reports whether an argument names a file rather than a server.
func isFile(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil || !looksLikeURL(arg)
}

// isRecorded reports whether the argument of a command that is mostly given a server names a
// recording. Unlike for isFile, a bare word that is no file is a host.
func isRecorded(arg string) bool {
	if !isFile(arg) {
		a, _ := parseAddress(arg)
		return a.recording != ""
	}
	_, err := os.Stat(arg)
	return err == nil || arg == "-" || strings.HasSuffix(arg, ".nettrace")
}

// openRecording opens a file, "-", the recording of a folder that matters most, or the URL of a
// session or a capture. Of those two it downloads only what s selects.
func openRecording(e *env, arg string, s selection) (*recording, error) {
	if !isFile(arg) {
		c, err := connect(e, arg)
		if err != nil {
			return nil, err
		}
		if c.recording == "" {
			return nil, usagef("the URL names a server, not a recording: add /sessions/ID or /captures/ID, or use diagpipe collect")
		}
		body, err := c.get(e.stop, "/trace", s.addTo(url.Values{}))
		if err != nil {
			return nil, err
		}
		return download(e, c.base+c.recording, body)
	}
	r, err := openFile(e, arg)
	if err == nil && r.isLog {
		e.say("%s holds %d dumps; this is the first. diagpipe diagnose, goroutines and view take them all.", arg, len(r.set.Recordings))
	}
	return r, err
}

// openFile opens a file, "-" or a folder.
func openFile(e *env, arg string) (*recording, error) {
	set := new(fileset.Set)
	if err := addFiles(e, set, arg); err != nil {
		set.Close()
		return nil, err
	}
	r := &recording{Recording: set.Recordings[0], env: e, set: set}
	info, err := os.Stat(arg)
	if r.isLog = len(set.Recordings) > 1 && (err != nil || !info.IsDir()); len(set.Recordings) > 1 && !r.isLog {
		e.say("%s holds %d recordings; this is %s, which ends at %s. diagpipe sessions lists them, and diagpipe view shows them all.",
			arg, len(set.Recordings), r.ID, r.To.Format(time.RFC3339))
	}
	return r, nil
}

// download reads a response to its end, and closes it.
func download(e *env, name string, body io.ReadCloser) (*recording, error) {
	defer closeQuietly(body)
	set := new(fileset.Set)
	if err := set.AddStream(name, body); err != nil {
		set.Close()
		return nil, err
	}
	return &recording{Recording: set.Recordings[0], env: e, set: set, downloaded: true}, nil
}

func (r *recording) close() { r.set.Close() }

// Read implements event.Source, and warns once if the recording turns out to be cut or damaged.
func (r *recording) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	reader, done, err := r.Source.Read(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	return reader, func() {
		if warnings := file.Warnings(reader); len(warnings) > 0 {
			r.warnOnce.Do(func() {
				r.warned = warnings
				r.env.say("warning: %s: %s", r.File, strings.Join(warnings, " "))
			})
		}
		done()
	}, nil
}

// export writes what s selects of the recording, and then only what the condition also keeps, if there is one.
func (r *recording) export(w io.Writer, format *export.Format, o export.Options, s selection, also *query.Condition) error {
	if r.downloaded {
		s = selection{} // the server has applied it
	}
	span, err := s.rangeUpTo(r.To)
	if err != nil {
		return err
	}
	reader, done, err := r.Read(r.env.stop, event.ReadOptions{Bulk: true})
	if err != nil {
		return err
	}
	defer done()
	seen := &schemaList{Reader: reader}
	if err := format.Write(w, query.Filter(query.Filter(seen, span, s.where), event.Range{}, also), o); err != nil || s.where == nil {
		return err
	}
	if err := s.where.Check([]pipe.ProviderInfo{{Events: seen.events}}); err != nil {
		r.env.say("warning: In this recording, %v", err)
	}
	return nil
}

// schemaList notes which events a recording has, so that a misspelt condition can be pointed out.
type schemaList struct {
	event.Reader
	last   *event.Schema
	events []pipe.EventInfo
}

func (l *schemaList) Next() (*event.Record, error) {
	const most = 256
	r, err := l.Reader.Next()
	if err == nil && r.Schema != l.last && len(l.events) < most {
		l.last = r.Schema
		if !slices.ContainsFunc(l.events, func(e pipe.EventInfo) bool { return e.Schema == r.Schema }) {
			l.events = append(l.events, pipe.EventInfo{Schema: r.Schema})
		}
	}
	return r, err
}
