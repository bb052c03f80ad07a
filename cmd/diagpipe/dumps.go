package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/diagpipe/diagpipe/internal/format/godump"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

func (f *flags) sourceFlag() {
	f.add("source DIR", "where a dump's source files are, if not at the paths that it gives", func(dir string) error {
		info, err := os.Stat(dir)
		if err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is not a folder", dir)
		}
		f.source = dir
		return err
	})
}

// addDumps adds a recording for each dump in a text. One may be anywhere in a log, so no head tells that there is none.
func addDumps(e *env, set *fileset.Set, in *input, head []byte) error {
	if in.file != nil && in.file.Size() > godump.MaxSize {
		return godump.ErrTooLarge
	}
	looksLike := resembles(head)
	dumps, err := godump.Read(in)
	if errors.Is(err, godump.ErrNone) {
		return fmt.Errorf("this is no recording, execution trace or pprof profile%s, and %w", looksLike, err)
	} else if err != nil {
		return err
	}
	if in.cut {
		dumps[len(dumps)-1].MarkCut()
	}
	for i, d := range dumps {
		name := in.name
		if len(dumps) > 1 {
			name = cmp.Or(d.Package, fmt.Sprintf("%s #%d", in.name, i+1))
		}
		if err := addEvents(set, name, d.Events(in.date(), e.source)); err != nil {
			return err
		}
	}
	return nil
}

// resembles says in brackets what a file seems to be, or is "".
func resembles(head []byte) string {
	for _, known := range [...]struct{ start, name string }{
		{"PK\x03\x04", "a zip archive: unpack it first"}, {"\x28\xb5\x2f\xfd", "zstd data: unpack it first"}, {"\xfd7zXZ", "xz data: unpack it first"},
		{"BZh", "bzip2 data: unpack it first"}, {"\x7fELF", "a program or a core dump"}, {"go1.7 heap dump", "a heap dump"},
	} {
		if bytes.HasPrefix(head, []byte(known.start)) {
			return " (it looks like " + known.name + ")"
		}
	}
	switch kind := http.DetectContentType(head); {
	case strings.HasPrefix(kind, "text/html"):
		return " (it looks like a web page)"
	case !strings.HasPrefix(kind, "text/"):
		return " (it is not text, or is UTF-16 with no byte order mark: save that as UTF-8)"
	}
	return ""
}

// withEveryDump gives each further dump in a file a target of its own.
func (ts targets) withEveryDump() (all targets) {
	for _, t := range ts {
		if all = append(all, t); t.recording == nil || !t.recording.isLog {
			continue
		}
		first := t.recording
		t.name = first.File
		for _, r := range first.set.Recordings[1:] {
			own := &fileset.Set{Recordings: []fileset.Recording{r}} // the first closes them all
			all = append(all, &target{name: r.File, path: t.path, recording: &recording{Recording: r, env: first.env, set: own}})
		}
	}
	all.nameApart()
	return all
}
