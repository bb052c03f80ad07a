package capture

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// Output copies a session to a file as it goes. What is collected is written at
// once, so a process that exits or is killed without a word loses only its last moments.
type Output struct {
	session *session.Session
	path    string
	done    chan struct{}
	err     error // set before done is closed
}

// StartOutput begins to write session to path, where {pid} stands for the process's
// id. If writing fails later, the session is stopped and failed is told why.
func StartOutput(budget memory.Budget, sess *session.Session, path string, failed func(error)) (*Output, error) {
	file, err := createOutput(strings.ReplaceAll(path, "{pid}", strconv.Itoa(os.Getpid())))
	if err != nil {
		return nil, err
	}
	o := &Output{session: sess, done: make(chan struct{})}
	o.path, _ = filepath.Abs(file.Name()) // the host may change its working directory
	cursor := sess.Read(context.Background(), event.ReadOptions{Follow: true, Bulk: true})
	go func() {
		defer close(o.done)
		defer cursor.Close()
		tables := memory.NewAccount(budget, writerTables)
		defer tables.Close()
		var err error
		panicked := fault.Contain("writing the start-up trace", func() {
			err = nettrace.WriteWith(Sparing(file), cursor, nettrace.Options{Memory: tables})
		})
		if err = errors.Join(err, panicked, file.Close()); err != nil {
			o.err = fmt.Errorf("stopped recording to %s: %w", file.Name(), err)
			_ = fault.Contain("giving up the start-up trace", func() {
				sess.Stop("output failed")
				failed(o.err)
			})
		}
	}()
	return o, nil
}

// createOutput keeps one earlier recording, since after a crash the restart would
// otherwise destroy the very file that tells why.
func createOutput(path string) (*os.File, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		ext := filepath.Ext(path)
		if err := os.Rename(path, strings.TrimSuffix(path, ext)+".previous"+ext); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, a named pipe with no reader would hang the host's start.
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o600)
}

// Remove deletes the file, unless it is a pipe or a device.
func (o *Output) Remove() {
	if info, err := os.Lstat(o.path); err == nil && info.Mode().IsRegular() {
		_ = os.Remove(o.path) // then it is kept as the previous one
	}
}

// Patience is how long a closing server waits for a file, since a disk can hang.
const Patience = 10 * time.Second

// Close stops the session and waits until the file is whole.
func (o *Output) Close(reason string) error {
	o.session.Stop(reason)
	select {
	case <-o.done:
		return o.err
	case <-time.After(Patience):
		return fmt.Errorf("the start-up trace was still being written after %s, and may be cut short", Patience)
	}
}
