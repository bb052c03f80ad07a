package main

import (
	"bytes"
	"compress/gzip"
	"testing"
)

func gzipped(t *testing.T, data []byte) []byte {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	if _, err := w.Write(data); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestContentSaysWhatAFileIs(t *testing.T) {
	packed := gzipped(t, sampleFile(t))
	want := diagpipe(t, "report", "t.nettrace").want(0, "main.early")
	writeFile(t, "t.txt", packed)
	writeFile(t, "cut.gz", packed[:len(packed)*2/3])
	writeFile(t, "head.gz", packed[:5])
	diagpipe(t, "report", "t.txt").want(0, want)
	start(t, bytes.NewReader(gzipped(t, packed)), "report", "-").want(0, want)
	diagpipe(t, "report", "cut.gz").want(0, "main.early", "cut short")
	diagpipe(t, "report", "head.gz").want(exitFailed, "head.gz: its gzip header is cut")
}
