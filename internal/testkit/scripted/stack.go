package scripted

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// The tops of common stacks.
const (
	Lock      = "sync.(*Mutex).Lock"
	Unlock    = "sync.(*Mutex).Unlock"
	Sleep     = "time.Sleep"
	Select    = "runtime.selectgo"
	Receive   = "runtime.chanrecv1"
	Send      = "runtime.chansend1"
	WaitGroup = "sync.(*WaitGroup).Wait"
	Done      = "sync.(*WaitGroup).Add sync.(*WaitGroup).Done"
	Read      = "internal/poll.(*pollDesc).wait internal/poll.(*FD).Read net.(*netFD).Read net.(*conn).Read"
	// SQLPool waits for a connection of database/sql, and SQLRelease gives one back.
	SQLPool    = Select + " database/sql.(*DB).conn database/sql.(*DB).query database/sql.(*DB).QueryContext"
	SQLRelease = Send + " database/sql.(*DB).putConnDBLocked database/sql.(*DB).putConn database/sql.(*driverConn).releaseConn"
	// SQLQuery waits for PostgreSQL's answer.
	SQLQuery = Read + " github.com/lib/pq.(*conn).recvMessage github.com/lib/pq.(*conn).query database/sql.(*DB).queryDC database/sql.(*DB).QueryContext"
	// HTTPCall waits for the response to an outbound request.
	HTTPCall = Select + " net/http.(*persistConn).roundTrip net/http.(*Transport).roundTrip net/http.(*Client).Do"
)

// The roots of a handler's stack: net/http's, and those of a request that diagpipe records.
const (
	HTTPServer   = "net/http.HandlerFunc.ServeHTTP net/http.serverHandler.ServeHTTP net/http.(*conn).serve"
	recordedHTTP = "net/http.HandlerFunc.ServeHTTP github.com/diagpipe/diagpipe/internal/pipe/activity.Run " + HTTPServer
)

// Stack makes a stack from the names of functions, leaf first. One text may hold several, with spaces
// between them. A name may end in a line, as in "main.load:31"; otherwise that is 1.
func (r *Recording) Stack(funcs ...string) *event.Stack {
	names := strings.Fields(strings.Join(funcs, " "))
	key := strings.Join(names, " ")
	if r.stacks[key] == nil && key != "" {
		s := &event.Stack{}
		for _, name := range names {
			name, digits, _ := strings.Cut(name, ":")
			line, _ := strconv.Atoi(digits)
			file := fileOf(frames.Package(name))
			if strings.Contains(name, "._Cfunc_") {
				file = "_cgo_gotypes.go"
			}
			s.Frames = append(s.Frames, event.Frame{Func: name, File: file, Line: max(line, 1)})
		}
		r.stacks[key] = s
	}
	return r.stacks[key]
}

// fileOf puts a package's one file where a build would have it.
func fileOf(pkg string) string {
	parts, file := strings.Split(pkg, "/"), path.Base(pkg)+".go"
	if !strings.Contains(parts[0], ".") || strings.HasPrefix(pkg, Module) {
		return path.Join("/src", pkg, file)
	}
	inModule := 2
	if slices.Contains([]string{"github.com", "golang.org"}, parts[0]) {
		inModule = 3
	}
	inModule = min(inModule, len(parts))
	return path.Join("/go/pkg/mod", path.Join(parts[:inModule]...)+"@v1.0.0", path.Join(parts[inModule:]...), file)
}
