package main

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/store/capture"
)

const crashVariable = "DIAGPIPE_TEST_CRASH"

// die runs the present test again in a process with a black box, where it panics with text.
func die(t *testing.T, folder, text string) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), crashVariable+"="+text, "DIAG_BLACKBOX="+folder)
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), text) {
		t.Fatalf("it did not die: %v\n%s", err, out)
	}
}

func listTree(t *testing.T, folder string) (files []string) {
	err := filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files = append(files, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestABlackBoxNeedsNoNextStart(t *testing.T) {
	if text := os.Getenv(crashVariable); text != "" {
		diag.Mount(http.NewServeMux())
		go panic(text)
		select {}
	}
	if !rt.Fast {
		t.Skip("a portable build keeps no crash text")
	}
	t.Chdir(t.TempDir())
	die(t, "box", "out of hats")
	die(t, "box", "out of socks")
	before := listTree(t, "box")

	first, _, _ := strings.Cut(diagpipe(t, "diagnose", "box").want(0, "holds 2 recordings", "out of hats"), "\n")
	if !strings.Contains(first, "death") || !strings.Contains(first, "out of socks") {
		t.Errorf("the answer begins %q", first)
	}
	diagpipe(t, "sessions", "box").want(0, "out of hats", "out of socks")
	diagpipe(t, "convert", "box/", "-f", "nettrace").want(0)
	diagpipe(t, "diagnose", "box.nettrace").want(0, "out of socks")

	v := startViewer(t, "box")
	list := decode[capture.Listing](t, v.ask("GET /captures", 200, `"death"`)).Captures
	if len(list) != 2 {
		t.Fatalf("got %+v", list)
	}
	v.ask("GET /captures/"+list[1].ID+"/diagnose", 200, "out of hats")
	v.ask("GET /captures/"+list[1].ID+"/trace", 200, "Nettrace")
	v.ask("DELETE /captures/"+list[1].ID, 405)
	if out := diagpipe(t, "diagnose", list[1].File).want(0, "out of hats"); strings.Contains(out, "socks") {
		t.Errorf("one run's directory gives:\n%s", out)
	}
	if after := listTree(t, "box"); !slices.Equal(before, after) {
		t.Errorf("the folder went from %q to %q", before, after)
	}
}
