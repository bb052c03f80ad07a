package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/words"
)

// collectSeveral records each server to a file of its own. It fails if any file is missing
// at the end, since nothing else would tell a script so.
func collectSeveral(e *env, ts targets, params url.Values, d destination, o export.Options) error {
	if isStdout(d.name) {
		return usagef("several recordings cannot share standard output: give -o a folder or a file's name")
	}
	if d.name != "" && os.IsPathSeparator(d.name[len(d.name)-1]) {
		if err := os.MkdirAll(d.name, 0o700); err != nil {
			return err
		}
	}
	names, taken := make([]string, len(ts)), map[string]bool{}
	for i, t := range ts {
		host := fileStem(t.name)
		for taken[strings.ToLower(host)] {
			host += "_"
		}
		taken[strings.ToLower(host)], names[i] = true, d.nameFor(t, host)
	}
	ts.each(func(i int, t *target) error {
		own := *e
		own.stderr = prefixed{e.stderr, words.Printable(t.name) + ": "} // and, being no terminal, it gets no progress line
		t.client.env = &own
		return t.client.collect(params, destination{d.format, names[i]}, o)
	})
	if err := ts.failure(e); err != nil {
		return err
	}
	for _, t := range ts {
		if t.err != nil {
			return errors.New("not every target was recorded whole; the files of the others are saved")
		}
	}
	return nil
}

// nameFor puts a host into the name of the output, or makes a name within a folder.
func (d destination) nameFor(t *target, host string) string {
	if info, err := os.Stat(cmp.Or(d.name, ".")); err == nil && info.IsDir() {
		return filepath.Join(d.name, defaultName(fileStem(t.process().Name)+"_"+host, d.format))
	}
	extension := filepath.Ext(d.name)
	if strings.HasSuffix(d.name, d.format.Extension) {
		extension = d.format.Extension
	}
	return strings.TrimSuffix(d.name, extension) + "_" + host + extension
}

// prefixed begins each write, which is a line, with a text.
type prefixed struct {
	w      io.Writer
	prefix string
}

func (p prefixed) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(p.w, "%s%s", p.prefix, line)
	return len(line), err
}
