package main

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// input is a recording that is being read: a file, standard input, or a response.
type input struct {
	file    *file.Reader
	body    io.ReadCloser
	name    string
	end     int64 // how far it reaches, if that is known better than its header says
	salvage bool  // takes damage for the end, and notes it

	selection
	span       event.Range
	lastSchema *event.Schema
	schemas    []pipe.EventInfo // those seen, to check where against
}

var errStdinIsTerminal = usagef("standard input is a terminal: pipe a recording in, or name a file")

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

// openInput opens a file, "-", a folder, or the URL of a session or a capture.
func openInput(e *env, arg string, s selection, salvage bool) (*input, error) {
	if !isFile(arg) {
		c, err := connect(e, arg)
		if err != nil {
			return nil, err
		}
		return c.download(s)
	}
	in := &input{name: arg, selection: s, salvage: salvage}
	if arg == "-" {
		in.name = "standard input"
		if isTerminal(e.stdin) {
			return nil, errStdinIsTerminal
		}
		in.body = io.NopCloser(e.stdin)
	} else if info, err := os.Stat(arg); err == nil && info.IsDir() {
		chosen, err := openRecording(e, arg)
		if err != nil {
			return nil, err
		}
		in.body, in.end = chosen.asFile(), chosen.To.UnixNano()
	} else {
		opened, err := os.Open(arg)
		if err != nil {
			return nil, err
		}
		in.body = opened
	}
	err := in.start(interruptible{e, in.body})
	if err == nil {
		err = in.findRange(e)
	}
	if err != nil {
		closeQuietly(in.body)
		return nil, err
	}
	return in, nil
}

// download reads the recording that the client's URL names, as it is now.
func (c *client) download(s selection) (*input, error) {
	if c.recording == "" {
		return nil, usagef("the URL names a server, not a recording: add /sessions/ID or /captures/ID, or use diagpipe collect")
	}
	body, err := c.get(c.env.stop, "/trace", s.addTo(url.Values{}))
	if err != nil {
		return nil, err
	}
	in := &input{name: c.base + c.recording, body: body}
	if err := in.start(body); err != nil {
		closeQuietly(body)
		return nil, err
	}
	return in, nil
}

func (in *input) start(r io.Reader) (err error) {
	// Ctrl-C is r's to notice, since an interrupted collect still converts what it has.
	in.file, err = file.NewReader(context.Background(), in.name, r, file.Options{Salvage: in.salvage})
	return err
}

// findRange works the range out. One that counts back from the end of a streamed
// file takes a first pass, since only its last block says where that is.
func (in *input) findRange(e *env) error {
	at := func(end int64) (event.Range, error) { return in.rangeUpTo(time.Unix(0, end)) }
	now := time.Now().UnixNano()
	span, err := at(now)
	if later, _ := at(now + 1); err == nil && later == span {
		in.span = span
		return nil
	}
	if end := cmp.Or(in.end, in.file.Info().End); end != 0 {
		in.span, err = at(end)
		return err
	}
	seeker, ok := in.body.(io.Seeker)
	if !ok {
		return cmp.Or(err, usagef("a range that counts back from the end needs a file: save the recording first, or give --from and --to as times"))
	}
	end := in.file.Info().Start
	for r, err := range event.Records(in.file) {
		if err != nil {
			break // the second pass comes to any damage again
		}
		end = r.Time
	}
	if in.span, err = at(max(end, in.file.Info().End)); err != nil {
		return err
	}
	if _, err := seeker.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return in.start(interruptible{e, in.body})
}

// records returns the selected part.
func (in *input) records() event.Reader { return query.Filter(in, in.span, in.where) }

// Next implements event.Reader.
func (in *input) Next() (*event.Record, error) {
	r, err := in.file.Next()
	if err == nil && in.where != nil && r.Schema != in.lastSchema {
		in.remember(r.Schema)
	}
	return r, err
}

func (in *input) remember(s *event.Schema) {
	const most = 256
	in.lastSchema = s
	if e := (pipe.EventInfo{Schema: s}); len(in.schemas) < most && !slices.ContainsFunc(in.schemas, func(seen pipe.EventInfo) bool { return seen.Schema == s }) {
		in.schemas = append(in.schemas, e)
	}
}

// Info implements event.Reader.
func (in *input) Info() event.Info { return in.file.Info() }

// warnings returns what the user must know once the input has been read.
func (in *input) warnings() []string {
	warnings := in.file.Warnings()
	if in.where != nil {
		if err := in.where.Check([]pipe.ProviderInfo{{Events: in.schemas}}); err != nil {
			warnings = append(warnings, "In this recording, "+err.Error())
		}
	}
	return warnings
}

// interruptible is a reader that fails after Ctrl-C.
type interruptible struct {
	env *env
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.env.stop.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}
