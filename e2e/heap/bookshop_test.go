//go:build linux

package heap

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// TestLeakAmongRealDrivers finds a leak in a binary with many thousands of types, while it serves.
func TestLeakAmongRealDrivers(t *testing.T) {
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") == "" {
		t.Skip("the bookshop needs PostgreSQL and Redis:", err)
	}
	for root, flags := range map[string]string{"main.searches": "", "a global used by main.": "-s -w"} {
		t.Run(root, func(t *testing.T) {
			shop := filepath.Join(t.TempDir(), "bookshop")
			if out, err := exec.Command("go", "build", "-C", "../../examples/bookshop", "-ldflags="+flags, "-o", shop, ".").CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			url := startBookshop(t, shop)
			get := func(path string) {
				resp, err := http.Get(url + path)
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
				_, _ = io.Copy(io.Discard, resp.Body)
			}
			const searches, pageBytes = 400, 128 << 10
			for range searches {
				get("/search")
			}
			get("/debug/diag/pprof/heap?gc=1")
			r, first := (&host{t: t, url: url + "/debug/diag"}).first("")
			if !strings.HasPrefix(first.Root, root) || !strings.Contains(first.Summary, "map[int]*main.searchResult -> .page []byte") ||
				first.AllocatedAt.Func != "main.search" || !within10Percent(float64(first.Bytes), searches*pageBytes) {
				t.Errorf("planted %d bytes: %+v", searches*pageBytes, first)
			}
			if r.FoundBytes < r.LiveBytes/100*95 {
				t.Errorf("found %d of %d live bytes", r.FoundBytes, r.LiveBytes)
			}
			for _, h := range r.Holders {
				if strings.Contains(h.Summary, "heapwalk.") && h.Bytes > 1<<20 {
					t.Errorf("the walk found its own tables: %s", h.Summary)
				}
			}
		})
	}
}

func startBookshop(t *testing.T, program string) (url string) {
	cmd := exec.Command(program, "-addr", "127.0.0.1:0", "-traffic=false", "-incident", "memory-leak")
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal("the bookshop did not start:", err)
	}
	return regexp.MustCompile(`http://\S+`).FindString(line)
}
