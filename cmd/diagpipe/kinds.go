package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/diagpipe/diagpipe/cmd/diagpipe/internal/foreign"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

// fileKind is a kind of file that the command reads. Its content says which it is, and never its name.
type fileKind struct {
	// is judges the first headSize bytes, or all of a shorter file, with gzip undone.
	is func(head []byte) bool
	// read returns the file as events, which are then kept as a recording. It is nil for a recording itself.
	read func(e *env, in *input) (event.Reader, error)
}

// fileKinds is tried in order. What is none of them is searched for goroutine dumps.
var fileKinds = []fileKind{
	{is: isRecording},
	{is: foreign.IsTrace, read: readTrace},
	{is: foreign.IsProfile, read: readProfile},
}

const (
	headSize = 4096
	readSize = 64 << 10
	// maxUnpacked bounds what gzip data may grow to.
	maxUnpacked = 4 << 30
)

// isRecording also takes a file that ends within its first word, for which the recording's reader has the message.
func isRecording(head []byte) bool {
	magic := []byte("Nettrace")
	return bytes.HasPrefix(head, magic) || bytes.HasPrefix(magic, head)
}

// input is a file's content from its first byte, with gzip undone.
type input struct {
	*bufio.Reader
	name string // for messages
	// file describes the file, unless it is a stream.
	file os.FileInfo
	// cut says, once all has been read, that its gzip data stopped short.
	cut bool
}

// addFiles adds the recordings of a file, a folder or "-" to set.
func addFiles(e *env, set *fileset.Set, path string) error {
	if path == "-" {
		if isTerminal(e.stdin) {
			return usagef("standard input is a terminal: pipe a recording or a dump in, or name a file")
		}
		return addInput(e, set, &input{Reader: bufio.NewReaderSize(interruptible{e, e.stdin}, readSize), name: "standard input"})
	}
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		return set.Add(path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer closeQuietly(f)
	in := &input{Reader: bufio.NewReaderSize(interruptible{e, f}, readSize), name: path}
	if info.Mode().IsRegular() {
		if head, _ := in.Peek(headSize); isRecording(head) {
			return set.Add(path) // which reads it where it is, and reports a failure to
		}
		in.file = info
	}
	return addInput(e, set, in)
}

func addInput(e *env, set *fileset.Set, in *input) error {
	head, err := in.unpack()
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	for _, kind := range fileKinds {
		if !kind.is(head) {
			continue
		}
		if kind.read == nil {
			return set.AddStream(in.name, in)
		}
		events, err := kind.read(e, in)
		if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		return addEvents(set, in.name, events)
	}
	if err := addDumps(e, set, in, head); err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return nil
}

// addEvents keeps events as a recording, so that every command takes them as it does one.
func addEvents(set *fileset.Set, name string, events event.Reader) error {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(nettrace.Write(w, events))
	}()
	err := set.AddStream(name, r)
	closeQuietly(r)
	<-written
	return err
}

// unpack undoes gzip, and returns the head of what is left. A profile is gzip already, and may have been packed again.
func (in *input) unpack() (head []byte, err error) {
	for layers := 0; ; layers++ {
		if head, err = in.Peek(headSize); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if layers == 2 || !bytes.HasPrefix(head, []byte("\x1f\x8b")) {
			return head, nil
		}
		unpacked, err := gzip.NewReader(in.Reader)
		if err != nil {
			return nil, fmt.Errorf("its gzip header is cut or damaged: %w", err)
		}
		in.Reader = bufio.NewReader(&boundedGzip{in: in, data: unpacked})
	}
}

// boundedGzip fails past maxUnpacked. Data that was cut short gives what it has.
type boundedGzip struct {
	in   *input
	data *gzip.Reader
	size int64
}

func (b *boundedGzip) Read(p []byte) (int, error) {
	n, err := b.data.Read(p)
	if b.size += int64(n); b.size > maxUnpacked {
		return 0, fmt.Errorf("it unpacks to more than %d GiB, which is the limit for gzip", maxUnpacked>>30)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		b.in.cut, err = true, io.EOF
	}
	return n, err
}

// interruptible is a stream that fails after Ctrl-C.
type interruptible struct {
	*env
	stream io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := i.stop.Err(); err != nil {
		return 0, err
	}
	return i.stream.Read(p)
}
