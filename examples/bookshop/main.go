// Bookshop shows diagpipe on a service that waits for PostgreSQL, Redis and another
// service. It makes its own traffic, and has incidents that can be switched on.
//
//	go run -C examples/bookshop . -incident n-plus-one
//
// It starts a private PostgreSQL and Redis, and the warehouse as a second process.
// All that it needs of diagpipe is in serve, and the integrations are in clients.go.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"example.com/bookshop/incident"
	"example.com/bookshop/localdb"
	"example.com/bookshop/store"
	"example.com/bookshop/warehouse"
	"github.com/diagpipe/diagpipe/diag"
)

var (
	addr        = flag.String("addr", "127.0.0.1:8080", "the shop's `address`; port 0 picks a free one")
	integrated  = flag.Bool("integrations", true, "add the integrations; false leaves only Mount, Middleware and StartJob")
	traffic     = flag.Bool("traffic", true, "send the shop requests")
	postgresURL = flag.String("postgres", "", "the `URL` of a PostgreSQL whose schema \"bookshop\" may be replaced (default: a private one)")
	redisURL    = flag.String("redis", "", "the `URL` of a Redis (default: a private one)")
	isWarehouse = flag.Bool("warehouse", false, "be the warehouse; the shop starts one by itself")
)

// token is for macOS, Windows and containers; on Linux, whoever is at the machine needs none.
// The warehouse gets the shop's, so that one command can ask both.
var token = cmp.Or(os.Getenv(tokenVariable), rand.Text())

const tokenVariable = "BOOKSHOP_TOKEN"

func main() {
	flag.Func("incident", "`names` of incidents to start with, with commas between:\n"+incident.List(), func(names string) error {
		return incident.Switch(names, true)
	})
	flag.Parse()

	run := runShop
	if *isWarehouse {
		run = runWarehouse
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	libs := libraries{*integrated}
	libs.setUpTracing()
	err := run(ctx, libs)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bookshop:", err)
		os.Exit(1)
	}
}

// serve serves mux and its diagnostics until ctx ends.
func serve(ctx context.Context, listener net.Listener, mux *http.ServeMux) error {
	d := diag.Mount(mux, diag.WithFallbackToken(token))
	server := &http.Server{Handler: otelhttp.NewHandler(diag.Middleware(mux), "serve"), ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, d.Close())
	}
	return d.Close()
}

func runShop(ctx context.Context, libs libraries) error {
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -addr", err)
	}
	defer listener.Close()
	if (*postgresURL == "") != (*redisURL == "") {
		return errors.New("give both -postgres and -redis, or neither")
	}
	if *postgresURL == "" {
		servers, err := localdb.Start()
		if err != nil {
			return err
		}
		defer servers.Close()
		*postgresURL, *redisURL = servers.PostgresURL, servers.RedisURL
	}
	other, err := startWarehouse()
	if err != nil {
		return err
	}
	defer other.stop()

	s := &shop{client: libs.newHTTPClient(), warehouseURL: other.url, covers: make(chan cover)}
	if s.log, err = libs.newLogger(); err != nil {
		return err
	}
	if s.store, err = libs.openStore(ctx, *postgresURL); err != nil {
		return err
	}
	defer s.store.Close()
	db, err := libs.openSQL(*postgresURL)
	if err != nil {
		return err
	}
	defer db.Close()
	s.ledger = store.NewLedger(db)
	if s.redis, err = libs.openRedis(*redisURL); err != nil {
		return err
	}
	defer s.redis.Close()
	conn, err := libs.dialGRPC(other.grpcAddr)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.warehouse = warehouse.Client{Conn: conn}
	defer incident.EndAll()

	mux := http.NewServeMux()
	s.register(mux)
	incident.Register(mux, other.forward)
	url := "http://" + listener.Addr().String()
	shown := token
	if os.Getenv("DIAG_TOKEN") != "" {
		shown = `"$DIAG_TOKEN"`
	}
	fmt.Printf(welcome, url, other.url, shown)

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { s.resizeCovers(ctx) })
	background.Go(func() { every(ctx, 200*time.Millisecond, s.reindex) })
	if *traffic {
		background.Go(func() { sendTraffic(ctx, url) })
	}
	return serve(ctx, listener, mux)
}

const welcome = `The bookshop is at %[1]s and its warehouse at %[2]s

Open the dashboard:
  %[1]s/debug/diag/  (if it asks: any user name, and the password %[3]s)
List the incidents:
  curl %[1]s/incidents
Start one, ask why requests are slow, and end it:
  curl -X PUT %[1]s/incidents/n-plus-one
  curl -u :%[3]s '%[1]s/debug/diag/explain?seconds=5'
  curl -X DELETE %[1]s/incidents/n-plus-one
Follow a slow call into the warehouse:
  curl -X PUT %[1]s/incidents/grpc-handler
  DIAG_TOKEN=%[3]s diagpipe explain %[1]s %[2]s
`
