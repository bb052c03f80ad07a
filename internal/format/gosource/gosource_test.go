package gosource

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
)

const declarations = `package p
import ("sync"; "example.com/unknown")
type T struct { n int; mu sync.Mutex; rw sync.RWMutex; next *T; x unknown.X; late sync.Mutex; wrapped unknown.Mutex }
type E struct { sync.Mutex }
var global sync.Mutex
func (t *T) lock() { t.mu.Lock() }
func (t *T) unlock() { t.mu.Unlock() }
func (t *T) f(e *E, ok bool) {
`

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// placeIn reads a function's body, whose lines are parted by |, at the line that has "here".
func placeIn(t *testing.T, body string) (*Tree, *Place) {
	text := declarations + strings.ReplaceAll(body, "|", "\n") + "\n}\n"
	before, _, _ := strings.Cut(text, "here")
	f := event.Frame{Func: "p.(*T).f", File: write(t, filepath.Join(t.TempDir(), "p.go"), text), Line: strings.Count(before, "\n") + 1}
	tree := New("", []event.Frame{f})
	return tree, tree.At(f)
}

func TestWhatIsHeld(t *testing.T) {
	// ! is proved, and ? is only on some paths.
	for body, want := range map[string]string{
		"t.mu.Lock()|defer t.mu.Unlock()|here()":                                                  "p.T.mu!",
		"t.mu.Lock()|t.mu.Unlock()|here()":                                                        "",
		"here()|t.mu.Lock()|t.mu.Unlock()":                                                        "",
		"t.mu.Lock()|if ok {|t.mu.Unlock()|return|}|here()|t.mu.Unlock()":                         "p.T.mu!",
		"t.mu.Lock()|if ok {|t.mu.Unlock()|panic(1)|}|here()|t.mu.Unlock()":                       "p.T.mu!",
		"if ok {|t.mu.Lock()|defer t.mu.Unlock()|}|here()":                                        "p.T.mu?",
		"for {|here()|t.mu.Lock()|if ok {|continue|}|t.mu.Unlock()|}":                             "p.T.mu?",
		"L: for {|t.mu.Lock()|for {|break L|}|}|here()|t.mu.Unlock()":                             "p.T.mu!",
		"t.mu.Lock()|switch {|case ok:|t.mu.Unlock()|}|here()":                                    "p.T.mu?",
		"t.mu.Lock()|switch {|case ok:|fallthrough|default:|t.mu.Unlock()|}|here()":               "",
		"t.rw.RLock()|e.Lock()|global.Lock()|select { // here|}|t.rw.RUnlock()":                   "p.T.rw! p.E.Mutex p.global",
		"t.lock()|defer t.unlock()|here()":                                                        "p.T.mu",
		"t.mu.Lock()|t.unlock()|here()":                                                           "",
		"t.mu.Lock()|done := func() { t.mu.Unlock() }|done()|here()":                              "",
		"t.mu.Lock()|give(func() { t.mu.Unlock() })|here()|t.mu.Unlock()":                         "p.T.mu",
		"t.mu.Lock()|give(t.mu.Unlock)|here()|t.mu.Unlock()":                                      "p.T.mu",
		"t.mu.Lock()|go t.unlock()|here()":                                                        "p.T.mu",
		"t.mu.Lock()|m := &t.mu|m.Unlock()|here()|t.mu.Unlock()":                                  "p.T.mu?",
		"t.mu.Lock()|t.next.mu.Lock()|t.mu.Unlock()|here()|t.next.mu.Unlock()":                    "p.T.mu!",
		"t.mu.Lock()|for ok {|n := t.next|n.mu.Lock()|t.mu.Unlock()|t = n|}|t.mu.Unlock()|here()": "",
		"if t.mu.TryLock() {|here()|t.mu.Unlock()|}":                                              "p.T.mu?",
		"defer cleanUp()|t.mu.Lock()|defer t.mu.Unlock()|return // here":                          "p.T.mu?",
		"t.mu.Lock()|defer t.mu.Unlock()|defer cleanUp()|return // here":                          "p.T.mu!",
		"t.wrapped.Lock()|defer func() { t.wrapped.Unlock() }()|here()":                           "p.T.wrapped!",
		"t.mu.Lock()|if ok {|t.mu.Unlock()|goto end|}|end:|here()|t.mu.Unlock()":                  "p.T.mu",
		"t.mu.Lock()|defer t.mu.Unlock()|give(1,|func() {|global.Lock()|}) |<-here()":             "p.T.mu!",
	} {
		var got []string
		_, place := placeIn(t, body)
		for _, h := range place.Held {
			got = append(got, h.Name+map[bool]string{true: "!"}[h.Proved]+map[bool]string{false: "?"}[h.Always])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestWhereALockIs(t *testing.T) {
	for body, want := range map[string]string{
		"t.mu.Lock()":             "parameter 1 .mu, direct, at 8",
		"t.rw.RLock()":            "parameter 1 .rw, direct, at 16",
		"e.Lock()":                "parameter 2 .Mutex, direct, at 0",
		"t.late.Lock()":           "parameter 1 .late, direct, at -1",
		"t.next.mu.Lock()":        "parameter 1 .next.mu",
		"t = t.next; t.mu.Lock()": "parameter 0 .mu",
	} {
		_, place := placeIn(t, body+" // here")
		op := place.Here[0]
		got := fmt.Sprint("parameter ", op.Param, " ", op.Path)
		if op.Direct {
			got += fmt.Sprint(", direct, at ", op.Offset)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestWhoLeavesALockLocked(t *testing.T) {
	for body, want := range map[string]event.HolderRole{
		"t.mu.Lock() // here|if ok {|return|}|t.mu.Unlock()":         event.LeftByReturn,
		"for {|t.mu.Lock() // here|if ok {|return|}|t.mu.Unlock()|}": event.LeftByReturn,
		"t.mu.Lock() // here|work()|t.mu.Unlock()":                   event.LeftByPanic,
		"t.mu.Lock() // here|defer t.mu.Unlock()|if ok {|return|}":   "",
	} {
		tree, place := placeIn(t, body)
		var got event.HolderRole
		all := tree.Leavers(place.Here[0].Ref)
		if i := slices.IndexFunc(all, func(l Leaver) bool { return l.Func == "p.(*T).f" }); i >= 0 {
			got = all[i].Role
		}
		if got != want {
			t.Errorf("%s: got %v, want %q", body, all, want)
		}
	}
}

func TestOnlyGoSourceIsRead(t *testing.T) {
	const text = "package p\nfunc f() {\ng()\n}\n"
	root := t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	write(t, in("src/p/p.go"), text)
	write(t, in("src/p/p.txt"), text)
	write(t, in("outside.go"), text)
	write(t, in("src/large/p.go"), text+strings.Repeat("\n", maxFile))
	write(t, in("src/folder.go/p.go"), text)
	_ = os.Symlink(in("src/p/p.txt"), in("src/link.go")) // where that fails the file is missing, with the same result
	for _, c := range []struct {
		dir, path string
		isRead    bool
	}{
		{"", in("src/p/p.go"), true}, {in("src"), "/build/p/p.go", true}, {in("src"), "example.com/m/p/p.go", true}, {in("src"), `C:\work\p\p.go`, true},
		{"", in("src/p/p.txt"), false}, {"", in("src/link.go"), false}, {"", in("src/large/p.go"), false}, {"", in("src/folder.go"), false},
		{in("src"), "../outside.go", false}, {in("src"), in("outside.go"), false},
	} {
		f := event.Frame{Func: "p.f", File: c.path, Line: 3}
		if isRead := New(c.dir, []event.Frame{f}).At(f) != nil; isRead != c.isRead {
			t.Errorf("%s under %q: read is %v", c.path, c.dir, isRead)
		}
	}
	other := event.Frame{Func: "p.other", File: in("src/p/p.go"), Line: 3}
	if tree := New("", []event.Frame{other}); tree.At(other) != nil || tree.Stale != other.File {
		t.Errorf("a file with another function at the line is not stale, but %q", tree.Stale)
	}
}
