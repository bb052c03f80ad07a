package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Traits is a set of things that a function's being on a stack tells about the goroutine.
type Traits uint64

// The traits.
const (
	Parking    Traits = 1 << iota // part of how the runtime parks; only some views of a stack have it
	Preemption                    // what the runtime puts on top of a stack that it interrupts
	EntersUser                    // a root in the runtime under which the program's code runs
	Iterator                      // the root of the goroutine that iter.Pull runs a sequence on

	Handler       // serves a request, in any protocol
	HTTPHandler   // serves a request for net/http, in HTTP/1 or 2
	Responding    // reads the request or writes the response, and so waits for the client
	LongLived     // serves a connection or a stream for as long as that lasts
	AwaitsTraffic // outside a handler, only waits for the next connection or message
	anyRPC        // serves a gRPC call, which is a stream unless a Handler is on the stack too
	finishing     // sends the rest of a response, after the handler has returned
	profiling     // serves a route of net/http/pprof, or writes a CPU profile
	listens       // accepts a connection of any kind
	readsPackets  // reads a socket that has no connection

	HTTPCall           // waits for an outbound HTTP call
	Dial               // waits for that call's connection
	Transport          // belongs to a shared connection, and so to no one request
	ReadsResponses     // reads an HTTP/1 connection; in a select, it waits for a body to be read or closed
	Pool               // takes a slot of a pool; test the caller of the wait, not the whole stack
	SingleFlight       // runs or waits for a call that several callers share
	Deadline           // cancels a context because its time is up
	Cancel             // cancels a context
	HangUp             // does so because the client has gone
	Closes             // closes a channel
	Panicking          // runs deferred calls after a panic
	WaitGroup          // waits for all of a group's goroutines
	SocketRead         // reads a network connection
	SocketWrite        // writes one
	Copies             // passes one stream on to another, at the pace of the slower
	WatchesTransaction // is the goroutine that database/sql keeps for each open transaction

	// These tell what a system call does with a descriptor.
	OpensFile            // sets up a file or a pipe that has just been opened
	OpensToRead          // opens a file for nothing else
	OpensToWrite         // creates one
	OpensPipe            // makes a pipe
	RawDescriptor        // opens or closes one with no os.File, if the user's code calls it
	RawClose             // closes it so
	ListsDirectory       // opens a directory with no OpensFile, and closes it
	StartsProcess        // opens and closes what is meant for a child
	ClosesFile           // closes an os.File
	ClosesSocket         // closes a connection
	Finalizes            // runs finalizers
	Dials                // makes a connection of any kind
	DialsTCP             // makes one by TCP
	Connects             // begins to
	Accepts              // accepts a connection
	Connected            // sets up a TCP connection that has just been made
	Hijacks              // takes a connection over from net/http's server
	HTTPClient           // makes a call with an http.Client
	AwaitsResponse       // waits for the response on an HTTP/1 connection
	AwaitsConnection     // waits for an http.Transport to make or free a connection
	ServesHTTP1          // serves an HTTP/1 connection
	WatchesClient        // reads it beside a handler, until the client hangs up
	WatchesRows          // is the goroutine that database/sql keeps for open rows, if their context can end
	UsesSQLPool          // works on a connection of database/sql's pool, or gets one
	TakesSQLConnection   // gets one
	TestsSQLConnection   // checks one that was idle, or closes it
	ReturnsSQLConnection // gives it back without the caller's help

	OurRoute   // serves one of diagpipe's routes, on a goroutine of the host's
	OurSampler // takes samples, on whichever goroutine asked
	OurWrite   // writes an event
	OurLoop    // is a poll loop's goroutine
	OurRequest // runs a request that diagpipe records
)

// Has reports whether t has any of the given traits.
func (t Traits) Has(some Traits) bool { return t&some != 0 }

// pattern is one row of the table. A name that ends in "*" matches by its start, within
// its package. One that starts with "*" matches by its end, in any package.
type pattern struct {
	name   string
	wait   State // what a goroutine that is parked here waits for
	traits Traits
}

const (
	ours    = ourModule + "/"
	sqlPool = "database/sql.(*DB).conn"
)

// patterns says what functions mean. A function has the traits of every row that it
// matches, and the wait of the first. e2e/libraries looks each row up in the source of
// Go and of the libraries. When a name has gone from there, move its row to [otherVersions].
var patterns = []pattern{
	// How goroutines wait.
	{name: "runtime.chanrecv*", wait: Receive},
	{name: "runtime.chansend*", wait: Send},
	{name: "runtime.selectgo", wait: Select},
	{name: "runtime.block", wait: Select},
	{name: "runtime.netpollblock", wait: Network, traits: Parking},
	{name: "internal/poll.(*pollDesc).wait", wait: Network},
	{name: "time.Sleep", wait: Sleep},
	{name: "sync.(*Mutex).Lock", wait: Mutex},
	{name: "sync.(*RWMutex).Lock", wait: Mutex},
	{name: "sync.(*RWMutex).RLock", wait: Mutex},
	{name: "internal/poll.(*fdMutex).rwlock", wait: Mutex},
	{name: "sync.(*WaitGroup).Wait", wait: Sync, traits: WaitGroup},
	{name: "sync.(*Cond).Wait", wait: Sync},
	{name: "runtime.gcParkAssist", wait: GC},
	{name: "runtime.gcWaitOnMark", wait: GC},
	{name: "runtime.gcStart", wait: GC},
	{name: "runtime.gcMarkDone", wait: GC},
	{name: "runtime.gcAssistAlloc", wait: GC},
	{name: "runtime.GC", wait: GC},
	{name: "runtime.coroswitch*", wait: Coroutine},
	{name: "runtime.corostart", traits: EntersUser | Iterator},
	{name: "iter.Pull*", wait: Coroutine},
	{name: "syscall.Syscall*", wait: Syscall},
	{name: "syscall.syscall*", wait: Syscall},
	{name: "syscall.rawSyscall*", wait: Syscall},
	{name: "runtime.cgocall", wait: Syscall},
	{name: "runtime.notetsleepg", wait: Syscall},
	{name: "runtime.Gosched", wait: Runnable},

	{name: "runtime.gopark", traits: Parking},
	{name: "runtime.goparkunlock", traits: Parking},
	{name: "runtime.chanrecv", traits: Parking},
	{name: "runtime.chansend", traits: Parking},
	{name: "runtime.semacquire1", traits: Parking},
	{name: "runtime.morestack*", traits: Parking},
	{name: "internal/poll.runtime_pollWait", traits: Parking},
	{name: "internal/poll.runtime_Semacquire", traits: Parking},
	{name: "internal/sync.*", traits: Parking},
	{name: "sync.runtime_*", traits: Parking},
	{name: "runtime.asyncPreempt*", traits: Parking | Preemption},
	{name: "runtime.mcall", traits: Preemption},
	{name: "runtime.main", traits: EntersUser},
	{name: "runtime.cgocallback*", traits: EntersUser},

	// Servers.
	{name: "*.ServeHTTP", traits: Handler},
	{name: "*).runHandler", traits: Handler | HTTPHandler},
	{name: "net/http.serverHandler.ServeHTTP", traits: HTTPHandler},
	{name: "google.golang.org/grpc.(*Server).processRPC", traits: anyRPC},
	{name: "*).wrapUnaryHandler.func1", traits: Handler}, // gRPC's; how its name begins depends on inlining
	{name: "net/rpc.(*service).call", traits: Handler},
	{name: "github.com/gorilla/websocket.*", traits: LongLived},
	{name: "github.com/coder/websocket.*", traits: LongLived},
	{name: "nhooyr.io/websocket.*", traits: LongLived},
	{name: "golang.org/x/net/websocket.*", traits: LongLived},
	{name: "github.com/r3labs/sse/v2.(*Server).ServeHTTP", traits: LongLived},
	{name: "github.com/tmaxmax/go-sse.(*Server).ServeHTTP", traits: LongLived},
	{name: "github.com/gin-gonic/gin.(*Context).Stream", traits: LongLived},
	{name: "net/http.(*response).*", traits: Responding},
	{name: "net/http.(*response).finishRequest", traits: finishing},
	{name: "net/http.(*connReader).Read", traits: Responding},
	{name: "net/http/pprof.*", traits: profiling},
	{name: "runtime/pprof.profileWriter", traits: profiling},
	{name: "net.(*netFD).read*", traits: readsPackets},
	{name: "net.(*UnixListener).Accept*", traits: listens},
	{name: "net.(*TCPListener).Accept*", traits: listens},
	{name: "net/http.(*http2responseWriter).*", traits: Responding},
	{name: "net/http.(*http2requestBody).*", traits: Responding},
	{name: "google.golang.org/grpc.(*serverStream).*", traits: Responding},
	{name: "net.(*TCPListener).Accept*", traits: AwaitsTraffic},
	{name: "net.(*UnixListener).Accept*", traits: AwaitsTraffic},
	{name: "net/http.(*Server).Serve", traits: AwaitsTraffic},
	{name: "net/http.(*conn).serve", traits: AwaitsTraffic | ServesHTTP1},
	{name: "net/http.(*connReader).backgroundRead", traits: AwaitsTraffic | WatchesClient},
	{name: "net/http.(*http2serverConn).serve", traits: AwaitsTraffic | Transport},
	{name: "golang.org/x/net/http2.(*serverConn).serve", traits: AwaitsTraffic | Transport},
	{name: "google.golang.org/grpc.(*Server).Serve", traits: AwaitsTraffic},
	{name: "google.golang.org/grpc/internal/transport.(*http2Server).HandleStreams", traits: AwaitsTraffic | Transport},
	{name: "net/http.(*connReader).handleReadError*", traits: HangUp},
	{name: "net/http.(*http2serverConn).closeStream", traits: HangUp},
	{name: "net/http.(*http2serverConn).processResetStream", traits: HangUp},
	{name: "golang.org/x/net/http2.(*serverConn).closeStream", traits: HangUp},
	{name: "golang.org/x/net/http2.(*serverConn).processResetStream", traits: HangUp},
	{name: "google.golang.org/grpc/internal/transport.(*http2Server).handleRSTStream", traits: HangUp},

	// Clients.
	{name: "net.(*netFD).Read", traits: SocketRead},
	{name: "io.copyBuffer", traits: Copies},
	{name: "net.(*netFD).Write", traits: SocketWrite},
	{name: "net.(*netFD).writeBuffers", traits: SocketWrite},
	{name: "database/sql.(*Tx).awaitDone", traits: WatchesTransaction},
	{name: "net/http.(*Transport).roundTrip", traits: HTTPCall},
	{name: "net/http.(*bodyEOFSignal).*", traits: HTTPCall},
	{name: "net/http.http2transportResponseBody.*", traits: HTTPCall},
	{name: "golang.org/x/net/http2.(*Transport).RoundTrip*", traits: HTTPCall},
	{name: "golang.org/x/net/http2.transportResponseBody.*", traits: HTTPCall},
	{name: "runtime.gopanic", traits: Panicking},
	{name: "net/http.(*Transport).getConn", traits: Dial},
	{name: "net/http.(*Transport).dialConn*", traits: Transport},
	{name: "net/http.(*persistConn).readLoop*", traits: Transport | AwaitsTraffic | ReadsResponses},
	{name: "net/http.(*persistConn).writeLoop", traits: Transport | AwaitsTraffic},
	{name: "net/http.(*http2ClientConn).readLoop", traits: Transport | AwaitsTraffic},
	{name: "golang.org/x/net/http2.(*ClientConn).readLoop", traits: Transport | AwaitsTraffic},
	{name: "google.golang.org/grpc/internal/transport.(*http2Client).reader", traits: Transport | AwaitsTraffic},
	{name: "google.golang.org/grpc/internal/transport.(*loopyWriter).run", traits: Transport | AwaitsTraffic},

	// Pools and shared calls.
	{name: sqlPool, traits: Pool},
	{name: "golang.org/x/sync/semaphore.(*Weighted).Acquire", traits: Pool},
	{name: "golang.org/x/sync/errgroup.(*Group).Go", traits: Pool},
	{name: "*/internal/pool.(*ConnPool).waitTurn", traits: Pool},
	{name: "github.com/jackc/puddle/v2.(*Pool[...]).acquire", traits: Pool},
	{name: "golang.org/x/sync/singleflight.*", traits: SingleFlight},

	// Descriptors.
	{name: "os.newFile", traits: OpensFile},
	{name: "os.Open", traits: OpensToRead},
	{name: "os.Create*", traits: OpensToWrite},
	{name: "os.Pipe", traits: OpensPipe},
	{name: "syscall.Open*", traits: RawDescriptor},
	{name: "syscall.Close", traits: RawDescriptor | RawClose},
	{name: "golang.org/x/sys/unix.Open*", traits: RawDescriptor},
	{name: "golang.org/x/sys/unix.Close", traits: RawDescriptor | RawClose},
	{name: "os.ReadDir", traits: ListsDirectory},
	{name: "os/exec.(*Cmd).Start", traits: StartsProcess},
	{name: "os.(*file).close", traits: ClosesFile},
	{name: "net.(*netFD).Close", traits: ClosesSocket},
	{name: "runtime.runFinalizers", traits: Finalizes},
	{name: "net.(*sysDialer).*", traits: Dials},
	{name: "net.(*sysDialer).doDialTCP*", traits: DialsTCP},
	{name: "syscall.Connect", traits: Connects},
	{name: "net.(*TCPListener).Accept*", traits: Accepts},
	{name: "net.setNoDelay", traits: Connected},
	{name: "net/http.(*conn).hijackLocked", traits: Hijacks},
	{name: "net/http.(*Client).do", traits: HTTPClient},
	{name: "net/http.(*persistConn).roundTrip", traits: AwaitsResponse},
	{name: "net/http.(*Transport).getConn", traits: AwaitsConnection},
	{name: "database/sql.(*Rows).awaitDone", traits: WatchesRows},
	{name: "database/sql.(*DB).query", traits: UsesSQLPool},
	{name: "database/sql.(*DB).begin", traits: UsesSQLPool},
	{name: "database/sql.(*Stmt).QueryContext", traits: UsesSQLPool},
	{name: "database/sql.(*DB).exec", traits: UsesSQLPool | ReturnsSQLConnection},
	{name: "database/sql.(*DB).QueryRowContext", traits: ReturnsSQLConnection},
	{name: "database/sql.(*Tx).Commit", traits: UsesSQLPool | ReturnsSQLConnection},
	{name: "database/sql.(*Tx).rollback", traits: UsesSQLPool | ReturnsSQLConnection},
	{name: sqlPool, traits: UsesSQLPool | TakesSQLConnection},
	{name: "database/sql.(*driverConn).*", traits: TestsSQLConnection},

	// Contexts and channels.
	{name: "context.WithDeadline*", traits: Deadline},
	{name: "context.(*cancelCtx).cancel", traits: Cancel},
	{name: "runtime.closechan", traits: Closes},

	// Ours.
	{name: ours + "diag/http.(*Server).*", traits: OurRoute}, // any method, since a deep stack lacks its root
	{name: ours + "contrib/diagfasthttp.(*middleware).handle", traits: Handler},
	{name: ours + "diag/sampler.*", traits: OurSampler},
	{name: ours + "diag/eventpipe.*", traits: OurWrite},
	{name: ours + "internal/rt.*", traits: OurWrite},
	{name: ours + "internal/pipe/activity.Note", traits: OurWrite},
	{name: ours + "diag/poll.(*Loop).run", traits: OurLoop},
	{name: ours + "internal/pipe/activity.*", traits: OurRequest},
}

// otherVersions has the rows that match nothing in the versions that we test with.
// Hosts build with other versions, and stored recordings hold the names of old ones.
var otherVersions = []pattern{
	// Go 1.27.
	{name: "net/http/internal/http2.(*responseWriter).*", traits: Responding},
	{name: "net/http/internal/http2.(*requestBody).*", traits: Responding},
	{name: "net/http/internal/http2.(*serverConn).serve", traits: AwaitsTraffic | Transport},
	{name: "net/http/internal/http2.(*serverConn).closeStream", traits: HangUp},
	{name: "net/http/internal/http2.(*serverConn).processResetStream", traits: HangUp},
	{name: "net/http/internal/http2.transportResponseBody.*", traits: HTTPCall},
	{name: "net/http/internal/http2.(*ClientConn).readLoop", traits: Transport | AwaitsTraffic},

	// Go 1.22 and 1.23, whose dumps the command reads.
	{name: "sync.(*Mutex).lockSlow", traits: Parking},

	// Earlier versions of gRPC.
	{name: "google.golang.org/grpc.(*Server).processUnaryRPC", traits: Handler},
	{name: "google.golang.org/grpc.(*Server).processStreamingRPC", traits: LongLived},

	// Earlier versions of diagpipe.
	{name: ours + "internal/activity.*", traits: OurRequest},
}

// Known returns the names in this package's tables, for the test that looks for them in the real libraries.
func Known() (functions, functionsOfOtherVersions, packages []string) {
	for _, p := range patterns {
		functions = append(functions, p.name)
	}
	for _, p := range otherVersions {
		functionsOfOtherVersions = append(functionsOfOtherVersions, p.name)
	}
	for _, row := range libraries {
		packages = append(packages, row.path)
	}
	return slices.Concat(functions, namesOfUses(), namesOfQueues()), functionsOfOtherVersions, append(packages, helpers...)
}

// patternsByPackage has the rows that match in any package under "".
var patternsByPackage = func() map[string][]pattern {
	byPackage := map[string][]pattern{}
	for _, p := range slices.Concat(patterns, otherVersions) {
		path := ""
		if p.name[0] != '*' {
			path, _ = split(p.name)
		}
		byPackage[path] = append(byPackage[path], p)
	}
	return byPackage
}()

func (p *pattern) matches(function string) bool {
	if end, ok := strings.CutPrefix(p.name, "*"); ok {
		return strings.HasSuffix(function, end)
	}
	if start, ok := strings.CutSuffix(p.name, "*"); ok {
		return strings.HasPrefix(function, start)
	}
	return function == p.name
}

// lookUp returns what the table says of a function. The wait is Unknown if it names none.
func lookUp(function string) (wait State, traits Traits) {
	path, _ := split(function)
	for _, rows := range [...][]pattern{patternsByPackage[path], patternsByPackage[""]} {
		for i := range rows {
			if p := &rows[i]; p.matches(function) {
				if traits |= p.traits; wait == Unknown {
					wait = p.wait
				}
			}
		}
	}
	return wait, traits
}

// Is reports whether a function has any of the given traits.
func Is(function string, some Traits) bool {
	_, traits := lookUp(function)
	return traits.Has(some)
}

// TraitsOf returns the traits of all the functions on a stack.
func TraitsOf(stack []event.Frame) (all Traits) {
	for i := range stack {
		_, traits := lookUp(stack[i].Func)
		all |= traits
	}
	if all.Has(anyRPC) && !all.Has(Handler) {
		all |= LongLived
	}
	return all
}
