package capture

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/store/file"

	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

const (
	extension = ".nettrace"
	// A capture is written under a hidden name with this ending, then renamed.
	partialExtension = ".partial"
	// abandonedAfter tells what a killed process left from what a live one is writing.
	abandonedAfter = time.Minute
)

// folder is the shelf of a server with a capture folder.
type folder struct{ dir string }

func newFolder(dir string) folder {
	// The host may change its working directory later.
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return folder{dir}
}

func (f folder) path(id string) string { return filepath.Join(f.dir, id+extension) }

func (f folder) put(id string, write func(io.Writer) error) error {
	err := f.place(id, write)
	if _, isPath := errors.AsType[*fs.PathError](err); isPath || errors.Is(err, errDiskFull) {
		return fmt.Errorf("%w; make room in %s, or make it a folder that this process can write to", err, f.dir)
	}
	return err
}

func (f folder) place(id string, write func(io.Writer) error) error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	partial := filepath.Join(f.dir, "."+id+partialExtension)
	out, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(partial) // fails once it is renamed
	defer out.Close()        // for the ways out before the Close below

	if err := write(Sparing(out)); err != nil {
		return err
	}
	// Without this, a power cut could leave the final name on an empty file.
	if err := out.Sync(); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	if err := os.Rename(partial, f.path(id)); err != nil {
		return err
	}
	if dir, err := os.Open(f.dir); err == nil {
		_ = dir.Sync() // not every system can
		_ = dir.Close()
	}
	return nil
}

// salvage makes a capture of what a killed process was writing, since a crash is
// when one is wanted most. It reads as a file that was cut short.
func (f folder) salvage(e fs.DirEntry, id string) (salvaged bool) {
	partial := filepath.Join(f.dir, e.Name())
	info, err := e.Info()
	if err != nil || time.Since(info.ModTime()) < abandonedAfter {
		return false
	}
	in, err := os.Open(partial)
	if err != nil {
		return false
	}
	r, err := nettrace.NewReader(in)
	_ = in.Close() // it was only read
	if err != nil || r.Warning() != "" {
		_ = os.Remove(partial) // not even the header is there; the next listing tries again
		return false
	}
	// While its window lasts, a live writer may simply have nothing to write.
	return time.Since(time.Unix(0, r.Info().End)) > abandonedAfter && os.Rename(partial, f.path(id)) == nil
}

// idOf reports whether e is a plain file whose name is an id between prefix and suffix.
func idOf(e fs.DirEntry, prefix, suffix string) (string, bool) {
	id, hasPrefix := strings.CutPrefix(e.Name(), prefix)
	id, hasSuffix := strings.CutSuffix(id, suffix)
	return id, hasPrefix && hasSuffix && IsID(id) && e.Type().IsRegular()
}

func (f folder) list() (items []item, err error) {
	entries, err := os.ReadDir(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the capture folder: %w", err)
	}
	for _, e := range entries {
		id, ok := idOf(e, "", extension)
		if !ok {
			if id, ok = idOf(e, ".", partialExtension); !ok || !f.salvage(e, id) {
				continue
			}
		}
		if info, err := os.Lstat(f.path(id)); err == nil {
			items = append(items, item{id: id, size: info.Size(), saved: info.ModTime().UnixNano()})
		}
	}
	return items, nil
}

func (f folder) open(id string) (file.Data, error) {
	// A link in a shared folder must not make the server hand out some other file.
	if info, err := os.Lstat(f.path(id)); err == nil && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return os.Open(f.path(id))
}

func (f folder) remove(id string) error { return os.Remove(f.path(id)) }
