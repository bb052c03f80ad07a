package main

import (
	"container/list"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// leaks has a function for each kind of leak. Each keeps about the bytes that it is given,
// and returns how many it allocated by its own count.
var leaks = map[string]func(bytes int) int{
	"map": addSessions, "handler": serveThumbnails, "slice": appendAudit, "substrings": keepTokens,
	"goroutines": startWorkers, "frames": startParsers, "list": growChain, "container": fillQueue, "channel": queueJobs,
	"syncmap": register, "shared": shareBlobs, "timers": setTimers, "inlined": startWaiters,
	"finalizers": blockFinalizers, "cleanups": blockCleanups, "literal": fillLiteral,
}

const pageBytes = 4096

type Session struct {
	id  string
	buf []byte
}

var sessions = map[string]*Session{}

// secret is in keys and values, and must be in no answer.
const secret = "s3cret-"

func addSessions(bytes int) int {
	for range bytes / pageBytes {
		s := newSession(len(sessions))
		sessions[s.id] = s
	}
	return bytes
}

//go:noinline
func newSession(i int) *Session {
	return &Session{id: secret + strconv.Itoa(i), buf: append(make([]byte, 0, pageBytes), secret...)}
}

type Thumbnails struct {
	mu     sync.Mutex
	byName map[string][]byte
}

func (t *Thumbnails) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = w.Write(t.byName[r.URL.Path])
}

func serveThumbnails(bytes int) int {
	t := &Thumbnails{byName: map[string][]byte{}}
	for i := range bytes / pageBytes {
		t.byName[strconv.Itoa(i)] = make([]byte, pageBytes)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /thumbnails/", t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, mux) //nolint:errcheck // it serves until the process ends
	return bytes
}

type Page struct {
	url  string
	body []byte
}

// PageCache is held by the stack of main alone.
type PageCache struct {
	hits  int
	pages map[int]*Page
}

//go:noinline
func (c *PageCache) fill(bytes int) int {
	for i := range bytes / pageBytes {
		c.pages[i] = &Page{"/", make([]byte, pageBytes)}
	}
	c.hits++
	return bytes
}

//go:noinline
func newPageCache() *PageCache { return &PageCache{pages: map[int]*Page{}} }

type Audit struct {
	Who    *Session
	Values [7]int64
}

var audit []Audit

func appendAudit(bytes int) int {
	const each = int(unsafe.Sizeof(Audit{}))
	for cap(audit)*each < bytes/5*4 {
		audit = append(audit, Audit{})
	}
	return cap(audit) * each
}

var tokens []string

func keepTokens(bytes int) int {
	const document = 64 << 10
	for range bytes / document {
		tokens = append(tokens, strings.Repeat("x", document)[100:116])
	}
	return bytes
}

var never = make(chan int)

func startWorkers(bytes int) int {
	const each = 64 << 10
	var started sync.WaitGroup
	for range bytes / each {
		started.Add(1)
		go worker(each, &started)
	}
	started.Wait()
	return bytes
}

//go:noinline
func worker(size int, started *sync.WaitGroup) {
	buf := make([]byte, size)
	started.Done()
	buf[<-never] = 1
	runtime.KeepAlive(buf)
}

func startWaiters(bytes int) int {
	var started sync.WaitGroup
	for range bytes / parserBytes {
		started.Add(1)
		go waiter(&started)
	}
	started.Wait()
	return bytes
}

// waiter is small enough to be inlined into the code of its go statement.
func waiter(started *sync.WaitGroup) {
	var buf [parserBytes]byte
	started.Done()
	runtime.KeepAlive(&buf[<-never])
}

const parserBytes = 48 << 10

func startParsers(bytes int) int {
	var started sync.WaitGroup
	for range bytes / parserBytes {
		started.Add(1)
		go parser(&started)
	}
	started.Wait()
	return bytes
}

// parser's buffer is on its stack.
func parser(started *sync.WaitGroup) {
	var buf [parserBytes]byte
	started.Done()
	never <- int(fillBuffer(&buf, <-never))
}

//go:noinline
func fillBuffer(buf *[parserBytes]byte, i int) byte {
	buf[i]++
	return buf[0]
}

type Link struct {
	next    *Link
	Numbers [31]int
}

var chain *Link

func growChain(bytes int) int {
	for range bytes / int(unsafe.Sizeof(Link{})) {
		chain = &Link{next: chain}
	}
	return bytes
}

type Job struct{ payload []byte }

var queue = list.New()

func fillQueue(bytes int) int {
	for range bytes / pageBytes {
		queue.PushBack(&Job{make([]byte, pageBytes)})
	}
	return bytes
}

var jobs chan *Job

func queueJobs(bytes int) int {
	jobs = make(chan *Job, bytes/pageBytes)
	for range cap(jobs) {
		jobs <- &Job{make([]byte, pageBytes)}
	}
	return bytes
}

var registry sync.Map

func register(bytes int) int {
	for i := range bytes / pageBytes {
		registry.Store(i, &Page{"/", make([]byte, pageBytes)})
	}
	return bytes
}

type Blob struct{ data []byte }

var byID, byAge map[int]*Blob

func shareBlobs(bytes int) int {
	byID, byAge = map[int]*Blob{}, map[int]*Blob{}
	for i := range bytes / pageBytes {
		byID[i] = &Blob{make([]byte, pageBytes)}
		byAge[-i] = byID[i]
	}
	return bytes
}

func blockFinalizers(bytes int) int {
	for range bytes / pageBytes {
		runtime.SetFinalizer(&Job{make([]byte, pageBytes)}, func(*Job) { <-never })
	}
	return bytes
}

func blockCleanups(bytes int) int {
	for range bytes / pageBytes {
		runtime.AddCleanup(new(Job), func([]byte) { <-never }, make([]byte, pageBytes))
	}
	return bytes
}

// library's value is laid out among the globals, and has no symbol.
var library = &PageCache{hits: 1}

func fillLiteral(bytes int) int {
	library.pages = map[int]*Page{}
	return library.fill(bytes)
}

func setTimers(bytes int) int {
	for range bytes / pageBytes {
		page := make([]byte, pageBytes)
		time.AfterFunc(time.Hour, func() { page[0]++ })
	}
	return bytes
}
