package blackbox

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/provider/goruntime"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	sessionName = "black box"
	// crashRoom is written ahead, so that a full disk still takes a crash's text.
	crashRoom = 64 << 10
	// retryEvery is also how often the run's directory is checked for having vanished.
	retryEvery    = time.Second
	complainEvery = 10 * time.Minute
)

// filters is what a black box records. Debug logs stay off, since a program that has them
// off may not be able to afford them.
func filters() []pipe.Filter {
	logs := pipe.ByRole(event.RoleLog)
	logs.Level = event.Informational
	return []pipe.Filter{
		pipe.ByRole(event.RoleRequest), pipe.ByRole(event.RoleCall), logs,
		{Name: "go.runtime", Arguments: map[string]string{"interval": "250ms"}},
		{Name: "go.sched", Arguments: map[string]string{"retain": "4MiB"}},
		{Name: "go.heap", Arguments: map[string]string{"surge": "16MiB"}},
		{Name: "go.goroutines"},
		{Name: event.DescriptorsProvider},
		{Name: event.MemoryProvider},
		{Name: event.WaitsProvider},
		{Name: "go.cpu"},
	}
}

// recording says that the process has a recorder. It has one crash output, and dies once.
var recording atomic.Bool

// awaitingCrash is the recorder that was closed beside a panic, and still has its lock, the crash output and the last lines.
var awaitingCrash atomic.Pointer[recorder]

// recorder writes the run of this process. Only its goroutine touches the fields below done.
type recorder struct {
	dir      string
	sessions *session.Store
	ready    chan struct{} // closed after the first write, or the first failure
	quit     chan struct{}
	panic    rt.PanicState // set before quit is closed
	done     chan struct{}

	manifest      manifest
	lock          *os.File // nil while there is no directory
	output        rt.CrashOutput
	table         *table
	errors        *os.File // nil while there is no directory
	unjournal     func()
	unjournalLogs func()
	account       *memory.Account
	ring          ring
	feed          *feed // nil while there is no session
	complained    time.Time
}

// startRecorder returns nil if the process already has one.
func startRecorder(folder string, sessions *session.Store) *recorder {
	if recording.Swap(true) {
		return nil
	}
	now := time.Now()
	r := &recorder{
		dir: filepath.Join(folder, capture.NewID(now)), sessions: sessions, account: memory.NewAccount(sessions, 0),
		ready: make(chan struct{}), quit: make(chan struct{}), done: make(chan struct{}), unjournal: func() {}, unjournalLogs: func() {},
		manifest: manifest{Process: sessions.Process(), Started: now.UTC(), Machine: goruntime.ReadMachine(systemRoot()), Birth: birthOf(os.Getpid())},
	}
	go func() {
		defer close(r.done)
		defer recording.Store(false)
		if earlier := awaitingCrash.Swap(nil); earlier != nil {
			earlier.remove() // the process has outlived that panic
		}
		isReady := sync.OnceFunc(func() { close(r.ready) })
		for again := true; again; {
			var err error
			panicked := fault.Contain("the black box", func() { err = r.record(isReady) })
			r.complain(errors.Join(err, panicked))
			isReady()
			r.stamp()
			again = r.sleep(retryEvery)
		}
		_ = fault.Contain("closing the black box", r.finish) // GET /info shows a panic
	}()
	return r
}

// sleep reports false if the recorder is to stop.
func (r *recorder) sleep(d time.Duration) bool {
	select {
	case <-r.quit:
		return false
	case <-time.After(d):
		return !r.isQuitting()
	}
}

func (r *recorder) isQuitting() bool {
	select {
	case <-r.quit:
		return true
	default:
		return false
	}
}

func (r *recorder) complain(err error) {
	if err != nil && !r.isQuitting() && time.Since(r.complained) > complainEvery {
		r.complained = time.Now()
		log.Printf("diag: the black box cannot record, and will keep trying: %v", err)
	}
}

// record writes the ring until something fails, the session is ended or the recorder is to stop.
func (r *recorder) record(isReady func()) error {
	if err := r.prepare(); err != nil {
		return err
	}
	checked, present := time.Now(), true
	pause := func() bool {
		isReady()
		if !r.feed.isBehind() && !r.sleep(writeEvery) {
			return false
		}
		if r.watchOutput(); time.Since(checked) >= retryEvery {
			checked, present = time.Now(), r.isPresent()
		}
		return present && !r.isQuitting()
	}
	for present && !r.feed.over && !r.isQuitting() {
		if err := r.ring.writeFile(r.feed, pause); err != nil {
			return err
		}
	}
	if r.isQuitting() && r.panic != rt.NoPanic {
		return r.ring.writeFile(r.feed, func() bool { return false })
	}
	return nil
}

func (r *recorder) isPresent() bool {
	return r.lock != nil && exists(filepath.Join(r.dir, manifestFile))
}

// prepare makes whatever is missing of the directory, the table and the session.
func (r *recorder) prepare() error {
	if !r.isPresent() {
		if err := r.makeRun(); err != nil {
			return err
		}
	}
	r.watchOutput()
	if r.makeTable(); r.table == nil {
		return errors.New("the memory limit has no room for its table of requests; raise DIAG_MEMORY_LIMIT")
	}
	if r.feed == nil || r.feed.over {
		if err := r.startSession(); err != nil {
			return err
		}
	}
	// The session and the file may both be new. A write that is under way can at worst tear one slot.
	r.unjournalLogs = pipe.SetLogJournal((&lastLines{table: r.table, session: r.feed.session, file: r.errors}).note)
	return nil
}

func (r *recorder) makeTable() {
	if r.table == nil && r.account.Reserve(int64(tableSize)) {
		r.table = newTable(r.dir, time.Now().UnixNano()-rt.Now())
		r.unjournal = activity.SetJournal(r.table)
	}
}

func (r *recorder) startSession() error {
	r.endSession()
	config := session.Config{
		Kind: "blackbox", Name: sessionName, Filters: filters(), LongLived: true,
		Retain: min(4<<20, r.sessions.Limit().Bytes()/8), CollectEvery: time.Second,
	}
	sess, err := r.sessions.Start(config)
	if err != nil {
		return err
	}
	r.feed = newFeed(sess, r.table)
	return nil
}

func (r *recorder) makeRun() (err error) {
	r.release()
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			r.release()
			_ = os.RemoveAll(r.dir) // the next try makes it again
		}
	}()
	if r.lock, err = create(filepath.Join(r.dir, lockFile)); err != nil {
		return err
	}
	if err := tryLock(r.lock, true); err != nil {
		return fmt.Errorf("%s needs a file system with locks: %w", r.dir, err)
	}
	r.stamp()
	r.makeTable()
	if err := r.offerOutput(); err != nil {
		return err
	}
	if r.errors, err = createWithRoom(filepath.Join(r.dir, errorsFile), linesSize); err != nil {
		return err
	}
	r.ring = ring{dir: r.dir, limit: r.sessions.Limit(), made: r.ring.made, fileBytes: mostFileBytes}
	return writeJSON(filepath.Join(r.dir, manifestFile), r.manifest)
}

// stamp writes the time into the lock file, which needs no new room. It dates a death
// that comes while the ring cannot be written.
func (r *recorder) stamp() {
	if r.lock != nil {
		_, _ = r.lock.WriteAt(le.AppendUint64(nil, uint64(time.Now().UnixNano())), 0) // then the ring's last record dates it
	}
}

// offerOutput makes crash.txt the crash output, or else notes where a crash's text will go.
func (r *recorder) offerOutput() error {
	path, note := filepath.Join(r.dir, crashFile), filepath.Join(r.dir, outputFile)
	f, err := createWithRoom(path, crashRoom)
	if err != nil {
		return err
	}
	defer f.Close()
	// A lock lasts as long as any copy of the descriptor, so it shows whether the runtime still has one.
	if err := tryLock(f, true); err != nil {
		return err
	}
	if r.output, err = rt.OfferCrashOutput(f, r.newSeal(), func() bool { return !exists(path) || isLocked(path) }); err != nil {
		return writeJSON(note, otherOutput{Why: err.Error()})
	}
	if r.output.Ours {
		_ = os.Remove(note) // there is one only if the host has given its own up
		return nil
	}
	other := otherOutput{Why: "the program has a crash output of its own (debug.SetCrashOutput)"}
	if other.Path, other.Offset = fileBehind(r.output.FD); other.Path != "" {
		other.Why += ", " + other.Path + ", where it found no text of this run"
	}
	return writeJSON(note, other)
}

// newSeal empties the table's seal, and saves its pad.
func (r *recorder) newSeal() *rt.CrashSeal {
	var seal *rt.CrashSeal
	if r.table == nil {
		seal = new(rt.CrashSeal) // which dies with the process
	} else {
		seal = &r.table.layout.crash
	}
	pad := seal.Reset()
	if f, err := create(filepath.Join(r.dir, padFile)); err == nil {
		_, _ = f.Write(pad) // without the whole of it, crash.txt is all that is read
		_ = f.Close()
	}
	return seal
}

// watchOutput follows the host's calls of debug.SetCrashOutput.
func (r *recorder) watchOutput() {
	if r.output != (rt.CrashOutput{}) && !r.output.IsCurrent() {
		r.complain(r.offerOutput())
	}
}

// release gives up the crash output, the errors file and the lock.
func (r *recorder) release() {
	r.output.Withdraw()
	_, _ = r.errors.Close(), r.lock.Close() // either may be nil
	r.output, r.errors, r.lock = rt.CrashOutput{}, nil, nil
}

func (r *recorder) endSession() {
	if r.feed != nil {
		r.feed.cursor.Close()
		r.feed.session.Delete()
		r.feed = nil
	}
}

func (r *recorder) remove() {
	_ = os.Remove(filepath.Join(r.dir, manifestFile)) // while the lock is held, or it would look like a death
	r.unjournalLogs()
	r.release()
	_ = removeRun(r.dir) // the next start removes what is left
}

func (r *recorder) finish() {
	if r.panic != rt.NoPanic && r.lock != nil {
		// Close must not erase the crash that may be about to come, nor the exit of one who recovers and logs it.
		if r.panic == rt.MaybePanic {
			mark(filepath.Join(r.dir, unsureFile))
			r.unjournalLogs()
		}
		mark(filepath.Join(r.dir, closedFile))
		awaitingCrash.Store(r)
	} else {
		r.remove()
	}
	r.endSession()
	r.account.Close()
	r.unjournal()
}
