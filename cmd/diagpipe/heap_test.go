package main

import (
	"bytes"
	"strings"
	"testing"
)

func TestHeap(t *testing.T) {
	url := serve(t).URL
	diagpipe(t, "heap", url).want(0, "live heap", "of the live heap")
	diagpipe(t, "heap", url+"/debug/diag/heap", "--seconds", "0.01", "--format", "JSON").want(0, `"memoryGrowth"`)
	diagpipe(t, "heap", url, "-o", "heap.pb.gz").want(0)
	if !bytes.HasPrefix(readFile(t, "heap.pb.gz"), []byte{0x1f, 0x8b}) {
		t.Error("the file is not a profile")
	}
	diagpipe(t, "heap", url, "--limit", "none", "-o", "refused.json").want(exitUsage, "limit")
	diagpipe(t, "heap", "heap.pb.gz", "--seconds", "1").want(exitUsage, "running program")
	wantFiles(t, "heap.pb.gz")
	if out := diagpipe(t, "heap", foreignFile("go1.26.cpu.pb.gz")).want(exitFailed, "no live samples"); strings.Contains(out, "where it was allocated") {
		t.Errorf("it announces a profile that does not come:\n%s", out)
	}
}
