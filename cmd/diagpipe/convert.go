package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

var convertCommand = &command{
	name: "convert", args: "FILE", summary: "Write a recording in another format, or repair one that was cut short",
	details: "FILE is a recording, a goroutine dump, an execution trace or a profile; - for standard input;\n" +
		"or the URL of a session or a capture.\n" +
		"The input is never changed, and an existing output is replaced only by a whole result.\n" + formatsHelp(),
	examples: []string{
		"trace.nettrace --format html",
		"trace.nettrace -o cpu.pb.gz --route /checkout --last 10s",
		"trace.nettrace --format ndjson -o - --where 'go.log/Log level >= warn'",
		"crashed.nettrace -o repaired.nettrace",
	},
	setUp: func(f *flags) func(*env, []string) error {
		t, s, o := f.destinationFlags("named after FILE"), f.selectionFlags(), f.profileFlags()
		f.sourceFlag()
		var salvage bool
		f.add("salvage", "keep what comes before the damage in a corrupt file", into(&salvage, parse.Bool))
		return func(e *env, args []string) error {
			source, err := oneArg(args, "the recording to convert")
			if err != nil {
				return err
			}
			if err := t.chooseFormat("", o); err != nil {
				return err
			}
			if t.name == "" {
				t.name = outputName(source, t.format)
			}
			if overwritesInput(e, source, t.name) {
				return usagef("%s is both the input and the output: give -o another name", t.name)
			}
			if err := convert(e, source, *s, salvage, *t, *o); errors.As(err, new(file.DamageError)) {
				return fmt.Errorf("%w (--salvage keeps what comes before the damage)", err)
			} else if err != nil {
				return err
			}
			e.wrote(*t)
			return nil
		}
	},
}

func outputName(source string, format *export.Format) string {
	if source == "-" || !isFile(source) {
		return "-"
	}
	source = filepath.Clean(source) // a folder's result goes beside it
	stem := strings.TrimSuffix(source, ".gz")
	stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	if stem+format.Extension == source {
		stem += ".converted"
	}
	return stem + format.Extension
}

func overwritesInput(e *env, source, output string) bool {
	stat := func(name string, stream any) (fs.FileInfo, error) {
		if file, ok := stream.(*os.File); ok && isStdout(name) {
			return file.Stat()
		}
		return os.Stat(name)
	}
	in, inErr := stat(source, e.stdin)
	out, outErr := stat(output, e.stdout)
	return inErr == nil && outErr == nil && in.Mode().IsRegular() && os.SameFile(in, out)
}

// convert writes a recording to its destination, and tells what the user should know about it.
// Damage to a file is an error, unless what comes before it is to be salvaged.
func convert(e *env, source string, s selection, salvage bool, t destination, o export.Options) error {
	r, err := openRecording(e, source, s)
	if err != nil {
		return err
	}
	defer r.close()
	if stored, ok := r.Source.(*file.Source); ok {
		stored.Strict = !salvage
	}
	out, err := createOutput(e, t.name, t.format)
	if err != nil {
		return err
	}
	defer out.discard()
	return r.convert(out, s, t, o)
}

func (r *recording) convert(out *output, s selection, t destination, o export.Options) error {
	var notes []string
	o.Note = func(text string) { notes = append(notes, text) }
	if err := r.export(out, t.format, o, s, nil); err != nil {
		return err
	}
	for _, note := range notes {
		shown := t.format.Name == "top" && isStdout(t.name)
		if !shown && !slices.Contains(r.warned, note) {
			r.env.say("note: %s", note)
		}
	}
	return out.commit()
}

// wrote says where a result went.
func (e *env) wrote(t destination) {
	if info, err := os.Stat(t.name); err == nil && info.Mode().IsRegular() && !isStdout(t.name) {
		e.say("Wrote %s (%s, %s).", t.name, t.format.Name, formatBytes(float64(info.Size())))
	}
}
