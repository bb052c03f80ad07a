//go:build linux && cgo

package heap

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

type diagnosis struct {
	Findings []struct {
		Kind, Severity, Summary string
		Culprits                []struct {
			Func  string
			Guess bool
		}
	}
	Checked []string
}

func (h *host) get(path string, into any) string {
	resp, err := http.Get(h.url + path)
	if err != nil {
		h.t.Error(err)
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if err := json.Unmarshal(body, into); err != nil || resp.StatusCode != http.StatusOK {
		h.t.Errorf("%s, %v: %s", resp.Status, err, body)
	}
	return string(body)
}

// Each habit is under way before the question. Those with no kind are healthy.
func TestGrowthOfMemoryIsDiagnosed(t *testing.T) {
	program := build(t, "./grower", nil)
	atOnce := make(chan struct{}, 5)
	var all sync.WaitGroup
	for _, c := range []struct{ habit, kind, culprit, phrase, unchecked string }{
		{habit: "malloc", kind: "native-memory", culprit: "main.encode", phrase: "mostly in C's heap"},
		{habit: "large-malloc", kind: "native-memory", culprit: "main.decode", phrase: "mostly in C's heap"},
		{habit: "mmap", kind: "native-memory", culprit: "main.mapBuffer", phrase: "mostly in anonymous mappings"},
		{habit: "shared", kind: "native-memory", culprit: "main.mapBuffer", phrase: "mostly in shared memory"},
		{habit: "file-mappings", kind: "native-memory", culprit: "main.mapIndex", phrase: "/index"},
		{habit: "sqlite", kind: "native-memory", culprit: "main.lookUp", phrase: "called mmap"},
		{habit: "slow-leak", kind: "heap-growth", culprit: "main.remember", phrase: "It is kept by main.seen"},
		{habit: "sqlite-dropped"},
		{habit: "malloc-and-free"},
		{habit: "read-mapped-file"},
		{habit: "touch-go-heap"},
		{habit: "full-cache"},
		{habit: "garbage"},
		{habit: "garbage-unwalked", unchecked: "heap-growth", phrase: "WithoutHeapWalk"},
	} {
		all.Go(func() {
			atOnce <- struct{}{}
			defer func() { <-atOnce }()
			t.Run(c.habit, func(t *testing.T) {
				var d diagnosis
				h := start(t, []string{"TMPDIR=" + t.TempDir()}, program, c.habit)
				body := h.get("/diagnose?seconds=4&format=json", &d)
				// A busy machine may have had no time for the walks.
				if c.unchecked == "" && (!slices.Contains(d.Checked, "heap-growth") || strings.Contains(body, "No collection has looked")) {
					d = diagnosis{}
					body = h.get("/diagnose?seconds=12&format=json", &d)
				}
				var found []string
				for _, f := range d.Findings {
					if t.Log(f.Summary); f.Kind != "native-memory" && f.Kind != "heap-growth" {
						continue // the machine may be busy
					}
					found = append(found, f.Kind)
					if f.Severity != "warning" || len(f.Culprits) == 0 || f.Culprits[0].Func != c.culprit || !f.Culprits[0].Guess {
						t.Errorf("the culprit is not a guess of %q: %+v", c.culprit, f)
					}
				}
				judged := func(kind string) bool { return slices.Contains(d.Checked, kind) == (kind != c.unchecked) }
				if strings.Join(found, " ") != c.kind || !judged("native-memory") || !judged("heap-growth") ||
					!strings.Contains(body, c.phrase) {
					t.Errorf("want %+v: %s", c, body)
				}
			})
		})
	}
	all.Wait()

	t.Run("the parts in /heap", func(t *testing.T) {
		var r struct{ Memory map[string]float64 }
		body := start(t, []string{"TMPDIR=" + t.TempDir()}, program, "some-of-each").get("/heap?walk=false&format=json", &r)
		const mib = 1 << 20
		for key, want := range map[string]float64{"cHeapBytes": 192 * mib, "anonymousBytes": 128 * mib, "threadStackBytes": 32 * mib} {
			if !within10Percent(r.Memory[key], want) {
				t.Errorf("%s is not about %.0f: %s", key, want, body)
			}
		}
	})
}
