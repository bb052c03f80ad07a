package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/memory"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	moment    = time.Date(2025, 3, 4, 5, 6, 7, 8, time.UTC)
	someCause = Cause{Trigger: "t1", Name: "slow\n<b>", When: "Shop/Blob", Time: moment, Seq: 2}
	blobField = []event.Field{{Name: "data", Type: event.Type{Kind: event.KindBytes}}}
	blob      = &event.Schema{Provider: "Shop", Name: "Blob", Level: event.Informational, Fields: blobField}
)

// source gives its records, calls atEnd, and ends.
type source struct {
	records []event.Record
	atEnd   func() error
}

func (s *source) Info() event.Info {
	return event.Info{Name: someCause.Name, Providers: "Shop", Start: moment.UnixNano(), End: moment.UnixNano() + 1e6, Process: event.Process{PID: 7}}
}

func (s *source) Next() (*event.Record, error) {
	if len(s.records) > 0 {
		r := &s.records[0]
		s.records = s.records[1:]
		return r, nil
	}
	if s.atEnd != nil {
		return nil, s.atEnd()
	}
	return nil, io.EOF
}

// kilobytes returns a recording of about that size.
func kilobytes(n int) *source {
	s := &source{}
	for i := range n {
		s.records = append(s.records, event.Record{Schema: blob, Seq: uint64(i + 1), Time: moment.UnixNano() + int64(i), Payload: event.AppendString(nil, make([]byte, 1000))})
	}
	return s
}

func save(t *testing.T, s *Store, src event.Reader) string {
	t.Helper()
	id, err := s.Save(someCause, src, nil)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func open(t *testing.T, s *Store, id string) event.Source {
	t.Helper()
	src, err := s.Open(id)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(src.Close)
	return src
}

// read describes each record of a capture in a word.
func read(t *testing.T, s *Store, id string, o event.ReadOptions) (words []string) {
	t.Helper()
	r, done, err := open(t, s, id).Read(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	defer done()
	for {
		rec, err := r.Next()
		if errors.Is(err, io.EOF) {
			return words
		} else if err != nil {
			t.Fatal(err)
		}
		word := fmt.Sprint(rec.Schema.Name, rec.Seq)
		if count, _ := rec.Lost(); count > 0 {
			word += fmt.Sprint("x", count)
		}
		words = append(words, word)
	}
}

func ids(s *Store) (list []string) {
	for _, c := range s.List().Captures {
		list = append(list, c.ID)
	}
	slices.Sort(list)
	return list
}

func files(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func writeFile(t *testing.T, path, content string, age time.Duration) {
	t.Helper()
	then := time.Now().Add(-age)
	if err := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, then, then)); err != nil {
		t.Fatal(err)
	}
}

func memoryBudget(t *testing.T, limit int64) *session.Store {
	store := session.NewStore(session.Options{MemoryLimit: limit})
	t.Cleanup(store.Close)
	return store
}

func eachShelf(t *testing.T, quota int64, test func(*testing.T, *Store)) {
	t.Run("disk", func(t *testing.T) { test(t, InFolder(memory.NewLimit(64<<20), t.TempDir(), quota)) })
	t.Run("memory", func(t *testing.T) { test(t, InMemory(memory.NewLimit(64<<20), nil, quota)) })
}

func TestListedAgainAfterARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	first := InFolder(memory.NewLimit(64<<20), dir, 0)
	if list := first.List(); len(list.Captures) != 0 || list.Error != "" {
		t.Fatalf("a folder that is not there yet lists as %+v", list)
	}
	id := save(t, first, kilobytes(3))
	first.Close()

	got, err := InFolder(memory.NewLimit(64<<20), dir, 0).Get(id)
	info, statErr := os.Stat(filepath.Join(dir, id+".nettrace"))
	if err != nil || statErr != nil {
		t.Fatal(err, statErr)
	}
	want := Capture{
		ID: id, Cause: someCause, From: moment, To: moment.Add(time.Millisecond), Providers: "Shop",
		Bytes: info.Size(), Storage: "disk", File: info.Name(), Process: event.Process{PID: 7},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if mode := info.Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the mode is %o", mode)
	}
}

func TestNothingIsListedUntilItIsWhole(t *testing.T) {
	eachShelf(t, 1<<20, func(t *testing.T, s *Store) {
		src, broken := kilobytes(200), errors.New("the session was deleted")
		src.atEnd = func() error {
			if listed := ids(s); len(listed) != 0 {
				t.Errorf("half a capture is listed: %v", listed)
			}
			return broken
		}
		if _, err := s.Save(someCause, src, nil); !errors.Is(err, broken) || len(ids(s)) != 0 {
			t.Errorf("got %v, and the list %v", err, ids(s))
		}
		if s.dir != "" && len(files(t, s.dir)) != 0 {
			t.Errorf("left behind: %v", files(t, s.dir))
		}
	})
}

func TestOldestMakeRoom(t *testing.T) {
	eachShelf(t, 250<<10, func(t *testing.T, s *Store) {
		var saved []string
		for i := range 4 {
			saved = append(saved, save(t, s, kilobytes(100)))
			if f, ok := s.shelf.(folder); ok { // file times may be coarser than this loop
				then := moment.Add(time.Duration(i) * time.Second)
				if err := os.Chtimes(f.path(saved[i]), then, then); err != nil {
					t.Fatal(err)
				}
			}
		}
		kept := slices.Sorted(slices.Values(saved[2:]))
		if !slices.Equal(ids(s), kept) {
			t.Fatalf("kept %v of %v", ids(s), saved)
		}
		_, err := s.Save(someCause, kilobytes(300), nil)
		if err == nil || !strings.Contains(err.Error(), "quota") || !slices.Equal(ids(s), kept) {
			t.Errorf("a capture over the quota gave %v and left %v", err, ids(s))
		}
	})
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	dir := t.TempDir()
	const abandoned, underWay = ".20260101-000000-0000000a.partial", ".20260101-000000-0000000b.partial"
	writeFile(t, filepath.Join(dir, "mine.nettrace"), strings.Repeat("x", 1<<20), time.Hour)
	writeFile(t, filepath.Join(dir, abandoned), "x", time.Hour)
	writeFile(t, filepath.Join(dir, underWay), "x", 0)
	s := InFolder(memory.NewLimit(64<<20), dir, 100<<10)
	id := save(t, s, kilobytes(1))
	if got, want := files(t, dir), []string{underWay, id + extension, "mine.nettrace"}; !slices.Equal(got, want) || len(ids(s)) != 1 {
		t.Errorf("the folder has %v, want %v; listed %v", got, want, ids(s))
	}

	const link = "20260101-000000-0000000c"
	_ = os.Symlink("mine.nettrace", filepath.Join(dir, link+extension)) // where links cannot be made, it is simply missing
	if _, err := s.Open(link); fault.KindOf(err) != fault.NotFound {
		t.Errorf("opening a link: %v", err)
	}
	for _, id := range []string{"mine", "../" + filepath.Base(dir) + "/mine", "", "20260101-000000-/../mine"} {
		_, err := s.Open(id)
		if fault.KindOf(err) != fault.NotFound || fault.KindOf(s.Delete(id)) != fault.NotFound {
			t.Errorf("the id %q was not refused: %v", id, err)
		}
	}
}

func TestWhatAKilledProcessLeftIsSalvaged(t *testing.T) {
	s := InFolder(memory.NewLimit(64<<20), t.TempDir(), 0)
	id := save(t, s, kilobytes(200))
	whole, err := os.ReadFile(filepath.Join(s.dir, id+extension))
	if err = errors.Join(err, s.Delete(id)); err != nil {
		t.Fatal(err)
	}
	partial := filepath.Join(s.dir, "."+id+partialExtension)
	if writeFile(t, partial, string(whole[:len(whole)/2]), 0); len(ids(s)) != 0 {
		t.Fatal("a file that may still be growing was taken")
	}
	writeFile(t, partial, string(whole[:len(whole)/2]), time.Hour)
	if !slices.Equal(ids(s), []string{id}) || len(read(t, s, id, event.ReadOptions{})) < 50 {
		t.Errorf("listed %v", ids(s))
	}
}

func TestUnreadableCaptureIsListedAndCanBeDeleted(t *testing.T) {
	const id = "20260101-000000-0000000a"
	s := InFolder(memory.NewLimit(64<<20), t.TempDir(), 0)
	writeFile(t, filepath.Join(s.dir, id+extension), "garbage", 0)
	if c, err := s.Get(id); err != nil || !strings.Contains(c.Error, "not a NetTrace file") {
		t.Errorf("got %+v, %v", c, err)
	}
	if err := s.Delete(id); err != nil || len(ids(s)) != 0 {
		t.Errorf("deleting gave %v and left %v", err, ids(s))
	}
}

func TestMemoryIsChargedAndGivenBack(t *testing.T) {
	budget := memoryBudget(t, 1<<20)
	s := InMemory(budget.Limit(), budget, 4<<20)
	first := save(t, s, kilobytes(100))
	save(t, s, kilobytes(100))
	if _, err := s.Save(someCause, kilobytes(2000), nil); fault.KindOf(err) != fault.Limit {
		t.Errorf("a capture over the memory limit gave %v", err)
	}
	both := s.List().UsedBytes
	if used := budget.Memory().Used; used != both || both < 200_000 {
		t.Errorf("%d bytes are charged for %d", used, both)
	}
	if err := s.Delete(first); err != nil || budget.Memory().Used != both/2 {
		t.Errorf("after deleting one: %v, %+v", err, budget.Memory())
	}
	if s.Close(); budget.Memory().Used != 0 {
		t.Errorf("after Close: %+v", budget.Memory())
	}
}

func TestReadOptions(t *testing.T) {
	at := moment.UnixNano()
	empty := event.AppendString(nil, "")
	s := InFolder(memory.NewLimit(64<<20), t.TempDir(), 0)
	id := save(t, s, &source{records: []event.Record{
		event.NewLost(5, at, 5, event.CauseEvicted),
		{Schema: blob, Seq: 6, Time: at + 10, Payload: empty},
		{Schema: blob, Seq: 7, Time: at + 20, Start: at + 1, Payload: empty},
		{Schema: &event.Schema{Provider: "go.sched", Name: "Piece", Fields: blobField, Bulk: true}, Time: at + 20, Payload: empty},
		event.NewEnd(at+30, "captured", 7, 0),
	}})
	for want, o := range map[string]event.ReadOptions{
		"Lost5x5 Blob6 Blob7 End8": {},
		"Lost5x2 Blob6 Blob7 End8": {After: 3},
		"Blob7 Piece0 End8":        {After: 6, Bulk: true},
		"Lost5x5 Blob7 End8":       {Range: event.Range{From: at, To: at + 5}},
	} {
		if got := strings.Join(read(t, s, id, o), " "); got != want {
			t.Errorf("%+v gave %s, want %s", o, got, want)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	r, done, err := open(t, s, id).Read(ctx, event.ReadOptions{})
	if cancel(); err != nil {
		t.Fatal(err)
	}
	defer done()
	if _, err := r.Next(); !errors.Is(err, context.Canceled) {
		t.Errorf("reading for a client that has left gave %v", err)
	}
}

func TestTwoProcessesShareAFolder(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 2 {
		s := InFolder(memory.NewLimit(64<<20), dir, 0)
		wg.Go(func() {
			for range 5 {
				if _, err := s.Save(someCause, kilobytes(10), nil); err != nil {
					t.Error(err)
				}
				s.List()
			}
		})
	}
	wg.Wait()
	if listed := ids(InFolder(memory.NewLimit(64<<20), dir, 0)); len(listed) != 10 {
		t.Errorf("listed %v", listed)
	}
}

func TestFolderThatCannotBeMade(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	writeFile(t, blocker, "", 0)
	dir := filepath.Join(blocker, "captures")
	if _, err := InFolder(memory.NewLimit(64<<20), dir, 0).Save(someCause, kilobytes(1), nil); err == nil || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}
