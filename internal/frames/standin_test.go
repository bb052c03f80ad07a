package frames

import (
	"strings"
	"testing"
)

// inFull gives the packages of a stack their paths.
var inFull = strings.NewReplacer(
	"pb/", "github.com/pocketbase/pocketbase/", "dbx.", "github.com/pocketbase/dbx.",
	"nats/", "github.com/nats-io/nats-server/v2/", "caddy/", "github.com/caddyserver/caddy/v2/",
	"errgroup.", "golang.org/x/sync/errgroup.", "grpc.", "google.golang.org/grpc.",
	"acme/", "github.com/acme/", "chi.", "github.com/go-chi/chi/v5.",
).Replace

const (
	served     = " net/http.HandlerFunc.ServeHTTP net/http.serverHandler.ServeHTTP net/http.(*conn).serve"
	inRouter   = " pb/tools/hook.(*Event).Next pb/tools/router.(*Router[...]).loadMux.func1" + served
	inSQLite   = "modernc.org/libc.Xpread modernc.org/sqlite.(*stmt).query database/sql.(*DB).QueryContext dbx.(*Query).Rows "
	natsReader = " nats/server.(*client).readLoop nats/server.(*Server).createClientEx.func1 nats/server.(*Server).startGoRoutine.func1"
	unaryRPC   = " grpc.(*Server).register.(*Server).wrapUnaryHandler.func1 grpc.(*Server).processRPC"
)

func TestAServerStandsIn(t *testing.T) {
	for text, want := range map[string]string{
		"sync.(*Mutex).Lock nats/server.(*client).deliverMsg" + natsReader:                   "server.(*client).deliverMsg ",
		inSQLite + "pb/apis.recordsList" + inRouter:                                          "apis.recordsList SQLite",
		inSQLite + "pb/tools/search.(*Provider).Exec.func2 errgroup.(*Group).Go.func1":       "search.(*Provider).Exec.func2 SQLite",
		"sync.(*WaitGroup).Wait errgroup.(*Group).Wait pb/tools/search.(*Provider).Exec":     "search.(*Provider).Exec ",
		"time.Sleep acme/plugin.Gate.ServeHTTP caddy/modules/caddyhttp.wrapMiddleware.func1": "plugin.Gate.ServeHTTP ",
		// A driver calls back.
		"time.Sleep acme/srv.onRow github.com/jackc/pgx/v5.ForEachRow acme/srv.list": "srv.onRow ",

		// The user's frames only hand over.
		"runtime.selectgo pb/apis.Serve pb/cmd.NewServeCommand.func1 acme/cli.Execute main.run main.main":        "apis.Serve ",
		"time.Sleep acme/srv.compact acme/srv.(*Server).Run main.main.func1":                                     "srv.compact ",
		"time.Sleep acme/srv.compact acme/srv.New.func1 example.com/shop/safe.Go.func1 runtime.goexit":           "srv.compact ",
		inSQLite + "pb/apis.recordsList pb/tools/hook.(*Event).Next main.track" + inRouter:                       "apis.recordsList SQLite",
		"time.Sleep acme/srv.list net/http.HandlerFunc.ServeHTTP main.logged.func1" + served:                     "srv.list ",
		"time.Sleep acme/srv.get acme/srv/api._Get_Handler.func1 main.auth acme/srv/api._Get_Handler" + unaryRPC: "srv.get ",
	} {
		stack := stackOf(inFull(text))
		s := shop.Site(stack)
		if got := Short(s.User.Func) + " " + s.Library.System; got != want || s.Server == "" || shop.Place(stack) != s.User {
			t.Errorf("%s:\n got %q of %q, want %q", text, got, s.Server, want)
		}
		if shop.In(stack).Owner(s.User) != User || shop.Owner(s.User) != ThirdParty {
			t.Errorf("%s: only the stack's own program should count %s as the user's", text, s.User.Func)
		}
	}
}

func TestTheUsersOwnFrameComesFirst(t *testing.T) {
	for text, want := range map[string]string{
		inSQLite + "pb/core.(*BaseApp).FindRecordById main.main.func1" + inRouter:              "main.main.func1",
		"net.(*conn).Read acme/store.(*Rows).Next main.list" + inRouter:                        "main.list",
		"net.(*conn).Read acme/pay.(*Client).Execute main.main.func1" + served:                 "main.main.func1",
		"net.(*conn).Read acme/pay.(*Client).Charge main.main":                                 "main.main",
		"net.(*conn).Read acme/pay.(*Client).Run main.checkout.func1":                          "main.checkout.func1",
		"net.(*conn).Read acme/pay.All.func1 main.checkout.func1 errgroup.(*Group).Go.func1":   "main.checkout.func1",
		"time.Sleep acme/graph.(*Server).ServeHTTP main.query" + served:                        "main.query",
		"runtime.mallocgc chi.(*Mux).ServeHTTP main.logged.func1" + served:                     "main.logged.func1",
		"net.(*TCPListener).Accept net/http.(*Server).Serve net/http.ListenAndServe main.main": "main.main",
		"runtime.selectgo github.com/jackc/pgx/v5/pgxpool.(*Pool).backgroundHealthCheck":       "",
		"runtime.selectgo golang.org/x/net/http2.(*serverConn).serve net/http.(*conn).serve":   "",
	} {
		if s := shop.Site(stackOf(inFull(text))); s.User.Func != want || s.Server != "" {
			t.Errorf("%s:\n got %q of %q, want %q", text, s.User.Func, s.Server, want)
		}
	}
}

func TestAServersFrames(t *testing.T) {
	for text, want := range map[string]string{
		"sync.(*Mutex).Lock nats/server.(*client).parse" + natsReader:    "readLoop",
		"time.Sleep acme/srv.load acme/srv.Run main.run main.main.func1": "Run",
	} {
		if own := shop.UserFrames(stackOf(inFull(text))); len(own) != 2 || lastName(own[1].Func) != want {
			t.Errorf("%s: the frames should end in %s: %v", text, want, own)
		}
	}
}

func TestAServersIdleness(t *testing.T) {
	const socket = "internal/poll.(*pollDesc).wait net.(*netFD)."
	for text, want := range map[string]Idleness{
		socket + "Read" + natsReader:                                 AlwaysIdle,
		"sync.(*Cond).Wait nats/server.(*client).writeLoop":          AlwaysIdle,
		"time.Sleep acme/srv.tick acme/srv.New.func1":                AlwaysIdle,
		"time.Sleep acme/srv.store acme/srv.session":                 MaybeIdle,
		"runtime.chansend1 nats/server.(*client).parse" + natsReader: MaybeIdle,
		socket + "Write nats/server.(*client).flushOutbound":         MaybeIdle,
		socket + "Read github.com/lib/pq.(*conn).query acme/srv.job": MaybeIdle,

		"runtime.chanrecv1 main.count" + unaryRPC:                          NeverIdle,
		"runtime.chanrecv1 main.next main.watch grpc.(*Server).processRPC": MaybeIdle,
		"runtime.selectgo main.watch grpc.(*Server).processRPC":            Looping,
	} {
		stack := stackOf(inFull(text))
		if got := shop.Idleness(stack, WaitOf(stack)); got != want {
			t.Errorf("%s: %d, want %d", text, got, want)
		}
	}
}

func TestStreamsInLibraries(t *testing.T) {
	for text, want := range map[string]bool{
		"runtime.selectgo pb/apis.realtimeConnect.func1" + inRouter:                                 true,
		"runtime.chanrecv2 github.com/r3labs/sse/v2.(*Server).ServeHTTP main.events" + served:       true,
		"runtime.chanrecv1 main.watch grpc.(*Server).processRPC":                                    true,
		"runtime.chanrecv1 main.count" + unaryRPC:                                                   false,
		"runtime.chanrecv1 pb/apis.recordsList" + inRouter:                                          false,
		"runtime.selectgo database/sql.(*DB).conn dbx.(*Query).Rows pb/apis.recordsList" + inRouter: false,
	} {
		if stack := stackOf(inFull(text)); shop.IsLongPoll(stack, WaitOf(stack)) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestAnORMOwnsNoPool(t *testing.T) {
	const orm = " database/sql.(*DB).QueryContext gorm.io/gorm.(*DB).Find main.list"
	waiting := stackOf("runtime.selectgo database/sql.(*DB).conn" + orm)
	if s := shop.Site(waiting); s.Library.Name != "database/sql" || !s.WaitsForPool(waiting) {
		t.Errorf("the pool's library is %+v", s.Library)
	}
	reading := stackOf("runtime.selectgo github.com/lib/pq.(*conn).query" + orm)
	if s := shop.Site(reading); s.Library.Name != "lib/pq" || s.WaitsForPool(reading) {
		t.Errorf("a statement's library is %+v", s.Library)
	}
}
