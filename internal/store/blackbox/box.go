package blackbox

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	// patience is the longest that Start or Close waits for the disk.
	patience = 3 * time.Second
	// searchEvery is how often to look for deaths of the processes that share the folder.
	searchEvery = 10 * time.Second
)

// unclosed keeps the locks on deaths that could not be marked as handed over. A finalizer would free them.
var unclosed sync.Map

// Handler is given a death that no handler has had. It must not block. It calls done once,
// with false if the death should be offered again, to this process or a later one.
type Handler func(id string, done func(handled bool))

// Box is one server's use of a folder. It is safe for concurrent use. A nil *Box has no deaths.
type Box struct {
	folder   string
	sessions *session.Store
	handler  Handler
	recorder *recorder // nil if another server of this process records
	tap      *logTap   // likewise

	quit, done chan struct{}
	latest     atomic.Pointer[capture.Capture]
	logged     map[string]bool // deaths whose verdict could not be saved; the search's goroutine owns it
}

// New returns a box that does nothing until Start. handler may be nil.
func New(folder string, sessions *session.Store, handler Handler) *Box {
	// The host may change its working directory later.
	if abs, err := filepath.Abs(folder); err == nil {
		folder = abs
	}
	return &Box{folder: folder, sessions: sessions, handler: handler, logged: map[string]bool{}, quit: make(chan struct{}), done: make(chan struct{})}
}

// Start begins to record, and reports the deaths in the folder. It cannot fail: what the disk
// refuses is logged and tried again.
func (b *Box) Start() {
	searched := make(chan struct{})
	go func() {
		defer close(b.done)
		isSearched := sync.OnceFunc(func() { close(searched) })
		for {
			_ = fault.Contain("looking for deaths", b.search) // GET /info shows a panic
			isSearched()
			select {
			case <-time.After(searchEvery):
			case <-b.quit:
				return
			}
		}
	}()
	if b.recorder = startRecorder(b.folder, b.sessions); b.recorder == nil {
		log.Printf("diag: another server of this process has a black box, so this one only lists the deaths in %s", b.folder)
		await(searched)
		return
	}
	await(b.recorder.ready, searched)
	b.tap = tapLog(b.quit)
	await(b.tap.placed)
}

// await reports whether all were closed in time.
func await(all ...chan struct{}) bool {
	deadline := time.After(patience)
	for _, c := range all {
		select {
		case <-c:
		case <-deadline:
			return false
		}
	}
	return true
}

// Close ends the recording and removes it, so that it is no death. While a panic is or may be under
// way on any goroutine, it leaves all in place for the crash. Call it once, after Start.
func (b *Box) Close() error {
	if b == nil {
		return nil
	}
	r := b.recorder
	if r == nil {
		close(b.quit)
		await(b.done)
		return nil
	}
	r.panic = b.findPanic()
	b.tap.stays.Store(r.panic == rt.Panicking)
	close(b.quit)
	close(r.quit)
	if await(r.done, b.done, b.tap.done) {
		return nil
	}
	if r.panic == rt.Panicking {
		return nil
	}
	// A write may be stuck while the directory still works.
	removed := make(chan struct{})
	go func() {
		defer close(removed)
		_ = os.Remove(filepath.Join(r.dir, manifestFile)) // the recorder may have been quicker
	}()
	if await(removed) {
		return nil
	}
	return fmt.Errorf("diag: the disk of %s does not answer, so the next start may take this run for a death", b.folder)
}

func (b *Box) findPanic() rt.PanicState {
	state := rt.FindPanic(b.sessions.Limit())
	account := memory.NewAccount(b.sessions.Limit().Reads(), 0)
	defer account.Close()
	if state == rt.MaybePanic && heapwalk.RulesOutPanic(account) {
		return rt.NoPanic
	}
	return state
}

// search judges new deaths, and removes the runs that are not worth keeping.
func (b *Box) search() {
	runs, _ := openRuns(b.folder, b.sessions.Limit().Reads(), false) // the recorder reports a folder that does not work
	deaths := make([]*death.Death, len(runs))
	for i, r := range runs {
		r.Close()
		deaths[i] = r.Death
	}
	kept := keep(deaths)
	for i := len(runs) - 1; i >= 0; i-- {
		if b.report(runs[i], kept[i]); !kept[i] {
			_ = removeRun(runs[i].dir) // it may be another user's
		}
	}
	var latest *capture.Capture
	if i := slices.IndexFunc(deaths, func(d *death.Death) bool { return !d.IsQuiet() }); i >= 0 {
		latest = new(runs[i].Capture)
	}
	b.latest.Store(latest)
	b.removeDebris()
	sweepSharedTables()
}

// report saves a death's verdict, logs it, and hands it over, as far as no process has yet.
func (b *Box) report(r *Run, kept bool) {
	path := func(name string) string { return filepath.Join(r.dir, name) }
	isDue := func() bool { return kept && b.handler != nil && !exists(path(handedFile)) }
	if r.judged && !isDue() {
		return
	}
	// Of the processes that find a death, the one that can lock its run.json reports it.
	claim, _, err := openRegular(path(manifestFile))
	if err != nil {
		return
	}
	release := func() { _ = claim.Close() } // it was only locked
	if tryLock(claim, true) != nil {
		release()
		return
	}
	if !exists(path(deathFile)) && !b.logged[r.ID] {
		replaceCrashText(r.dir, r.crashText)
		if writeJSON(path(deathFile), r.verdict) == nil {
			removeSharedTable(r.ID)
		} else {
			b.logged[r.ID] = true
		}
		summary := strconv.Quote(r.Death.Summary) // a panic's text could forge lines
		verb := "died"
		if r.Death.Kind == death.Unknown {
			verb = "ended"
		}
		log.Printf("diag: process %d %s at %s, and is capture %s in %s: %s", r.Process.PID, verb, r.Time.Format(time.RFC3339), r.ID, b.folder, summary)
	}
	if !isDue() {
		release()
		return
	}
	b.handler(r.ID, func(handled bool) {
		if handled {
			mark(path(handedFile))
		}
		if handled && !exists(path(handedFile)) {
			unclosed.Store(claim, nil) // or every search would hand it over again
			return
		}
		release()
	})
}

// removeDebris removes the runs that ended without a death, and the
// directories of processes that died before or while they made or removed theirs.
func (b *Box) removeDebris() {
	ids, _ := runIDs(b.folder) // as in search
	for _, id := range ids {
		dir := filepath.Join(b.folder, id)
		lock, err := os.Lstat(filepath.Join(dir, lockFile))
		if err != nil || exists(filepath.Join(dir, deathFile)) {
			continue
		}
		if isLocked(filepath.Join(dir, lockFile)) {
			continue
		}
		run, err := openRun(dir, b.sessions.Limit().Reads(), false)
		if err == nil {
			run.Close()
		}
		if errors.Is(err, errNoDeath) || !exists(filepath.Join(dir, manifestFile)) && time.Since(lock.ModTime()) > time.Minute {
			_ = removeRun(dir) // it may be another user's
		}
	}
}

// Latest returns the newest death with a sign of a fault that the last search found, or nil.
// It never touches the disk.
func (b *Box) Latest() *capture.Capture {
	if b == nil {
		return nil
	}
	return b.latest.Load()
}

// Deaths describes the deaths in the folder, newest first.
func (b *Box) Deaths() (deaths []capture.Capture) {
	if b == nil {
		return nil
	}
	runs, _ := openRuns(b.folder, b.sessions.Limit().Reads(), false) // as in search
	for _, r := range runs {
		deaths = append(deaths, r.Capture)
		r.Close()
	}
	return deaths
}

// Open returns the run of a death, which must be closed, or nil if there is none of that id.
func (b *Box) Open(id string) *Run {
	if b == nil || !capture.IsID(id) {
		return nil
	}
	dir := filepath.Join(b.folder, id)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return nil
	}
	run, _ := openRun(dir, b.sessions.Limit().Reads(), false) // what cannot be opened is not listed either
	return run
}

// Delete removes a death, and reports whether there was one of that id.
func (b *Box) Delete(id string) (found bool, err error) {
	run := b.Open(id)
	if run == nil {
		return false, nil
	}
	run.Close()
	if latest := b.latest.Load(); latest != nil && latest.ID == id {
		b.latest.CompareAndSwap(latest, nil)
	}
	if err := removeRun(run.dir); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	return true, nil
}
