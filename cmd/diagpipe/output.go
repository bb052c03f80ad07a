package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/terminal"
)

// output is where a result goes. A file is written beside its final name and
// renamed once it is whole, so a failure costs an earlier file nothing.
type output struct {
	io.Writer
	name string
	file *os.File // nil for standard output
	path string   // what file is renamed to; "" for a device or a pipe
}

func isStdout(name string) bool { return name == "-" || name == "/dev/stdout" }

func createOutput(e *env, name string, format *export.Format) (*output, error) {
	if isStdout(name) {
		if format.Binary && isTerminal(e.stdout) {
			return nil, usagef("%s is a binary format: give -o a file, or redirect standard output", format.Name)
		}
		return &output{Writer: escapedUnlessBinary(e.stdout, format), name: "standard output"}, nil
	}
	o := &output{name: name, path: name}
	old, err := os.Stat(name)
	switch {
	case err == nil && old.IsDir():
		return nil, usagef("%s is a folder: give -o the name of a file", name)
	case err == nil && !old.Mode().IsRegular():
		o.path = ""
		o.file, err = os.OpenFile(name, os.O_WRONLY, 0)
	default:
		if target, err := filepath.EvalSymlinks(name); err == nil {
			o.path = target
		}
		o.file, err = os.CreateTemp(filepath.Dir(o.path), filepath.Base(o.path)+".*.partial")
		if err == nil && old != nil {
			_ = o.file.Chmod(old.Mode().Perm()) // else it stays private, which is safe
		}
	}
	if err != nil {
		return nil, o.failed(err)
	}
	o.Writer = o.file
	return o, nil
}

func escapedUnlessBinary(w io.Writer, format *export.Format) io.Writer {
	if format.Binary {
		return w
	}
	return &terminal.Writer{To: w}
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	return n, o.failed(err)
}

func (o *output) failed(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // without the temporary name
	}
	return fmt.Errorf("cannot write %s: %w", o.name, err)
}

// commit gives the result its name.
func (o *output) commit() error {
	switch {
	case o.file == nil:
		return nil
	case o.path == "":
		return o.failed(o.file.Close())
	}
	err := cmp.Or(o.file.Sync(), o.file.Close())
	if err == nil {
		err = os.Rename(o.file.Name(), o.path)
	}
	return o.failed(err)
}

// discard removes a result that was not committed.
func (o *output) discard() {
	if o.file != nil {
		closeQuietly(o.file)
	}
	if o.path != "" {
		_ = os.Remove(o.file.Name()) // gone already after a commit
	}
}

// destination is what --format and -o ask for.
type destination struct {
	format *export.Format
	name   string
}

func (f *flags) destinationFlags(defaultName string) *destination {
	var t destination
	f.add("o,output FILE", "where to write; - is standard output (default: "+defaultName+")", into(&t.name, asText))
	f.add("f,format NAME", "one of the formats above (default: by the extension of -o)", into(&t.format, export.Lookup))
	return &t
}

// chooseFormat falls back on the output's extension, then on the named format.
func (t *destination) chooseFormat(fallback string, o *export.Options) error {
	name := strings.ToLower(t.name)
	byExtension := map[string]string{".pprof": "pprof", ".prof": "pprof", ".jsonl": "ndjson"}[filepath.Ext(name)]
	for _, format := range export.Formats() {
		if strings.HasSuffix(name, format.Extension) {
			byExtension = format.Name
		}
	}
	if t.format == nil {
		if byExtension == "" && (fallback == "" || strings.HasSuffix(name, ".json")) {
			return usagef("say which format to write: --format %s", strings.Join(export.Names(), ", "))
		}
		t.format, _ = export.Lookup(cmp.Or(byExtension, fallback))
	}
	if !t.format.Profile && (o.Route != "" || o.Func != "" || len(o.Labels) > 0) {
		return usagef("--route, --func and --label filter profiles, and %s is not one: choose a format such as pprof, or use --where", t.format.Name)
	}
	return nil
}

func formatsHelp() string {
	text := "\nFormats:"
	for _, format := range export.Formats() {
		text += fmt.Sprintf("\n  %-11s %-17s %s", format.Name, format.Extension, format.Summary)
	}
	return text
}

func formatBytes(n float64) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n < 1024 {
			break
		}
		n, unit = n/1024, larger
	}
	if unit == "B" {
		return fmt.Sprintf("%.0f B", n)
	}
	return fmt.Sprintf("%.1f %s", n, unit)
}
