package blackbox

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/provider/goruntime"
	"github.com/diagpipe/diagpipe/internal/store/capture"
)

// The files of a run. The package comment says what each holds.
const (
	lockFile     = "lock"
	manifestFile = "run.json"
	crashFile    = "crash.txt"
	padFile      = "pad"
	outputFile   = "output.json"
	deathFile    = "death.json"
	handedFile   = "handed"
	closedFile   = "closed"
	unsureFile   = "unsure"
	errorsFile   = "errors"
	tableFile    = "requests"
	segmentExt   = ".nettrace"
)

// maxSmallFile bounds what is read of any file but the ring's.
const maxSmallFile = 2 << 20

// manifest is the content of run.json.
type manifest struct {
	Process event.Process     `json:"process"`
	Started time.Time         `json:"started"`
	Machine goruntime.Machine `json:"machine"`
	Birth   string            `json:"birth,omitempty"` // see birthOf
}

// otherOutput is the content of output.json.
type otherOutput struct {
	Why string `json:"why"` // see [death.Evidence.WhyNoText]
	// Path is set if the host's crash output is a regular file. A crash's text begins at Offset.
	Path   string `json:"path,omitempty"`
	Offset int64  `json:"offset,omitempty"`
}

// runIDs lists the directories of a folder that may be runs, newest first.
func runIDs(folder string) (ids []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, e := range slices.Backward(entries) {
		if e.IsDir() && capture.IsID(e.Name()) {
			ids = append(ids, e.Name())
		}
	}
	return ids, err
}

// openRegular refuses a link, which in a shared folder could lead to any file, and a pipe,
// which could block.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	f, err := os.Open(path)
	return f, info, err
}

// readFrom returns what a file has from an offset, or nil if it cannot be read.
func readFrom(path string, offset int64) []byte {
	f, _, err := openRegular(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.NewSectionReader(f, offset, maxSmallFile)) // a part is of use too
	return data
}

func readJSON(path string, v any) bool { return json.Unmarshal(readFrom(path, 0), v) == nil }

// writeJSON writes a private file, whole or not at all.
func writeJSON(path string, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	partial := path + ".partial"
	defer os.Remove(partial) // fails once it is renamed
	f, err := create(partial)
	if err != nil {
		return err
	}
	_, err = f.Write(append(text, '\n'))
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// create makes a private file, in place of any that has its name.
func create(path string) (*os.File, error) {
	_ = os.Remove(path) // if it stays, the next call fails
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// createWithRoom makes a file of zeros, which can be overwritten when the disk is full.
func createWithRoom(path string, size int) (*os.File, error) {
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	if _, err := f.WriteAt(make([]byte, size), 0); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// mark makes an empty file, which even a full disk usually has room for.
func mark(path string) {
	if f, err := create(path); err == nil {
		_ = f.Close() // nothing was written
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isLocked reports whether a living process holds a file's lock. Where that cannot be
// told it says yes, so that a death is never made up.
func isLocked(path string) bool {
	f, _, err := openRegular(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	return tryLock(f, false) != nil
}

// removeRun removes run.json first, so that what an interruption leaves is no run.
func removeRun(dir string) error {
	err := os.Remove(filepath.Join(dir, manifestFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	removeSharedTable(filepath.Base(dir))
	return os.RemoveAll(dir)
}
