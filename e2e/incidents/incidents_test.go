//go:build unix

package incidents

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// An incident's first cause must match some regular expressions.
type incident struct {
	name   string
	always []string
	bare   []string // with Mount and Middleware alone
	full   []string // with the integrations
	guess  bool     // with the integrations, it is marked as a guess; the others are not
}

var incidents = []incident{{
	name:   "n-plus-one",
	always: []string{`GET /orders/\{id\}`, `store\.\(\*Store\)\.OrderTotal \(store\.go:\d+\)`, `N\+1`},
	bare:   []string{`\d+ round trips`, `PostgreSQL \(pgx\)`},
	full:   []string{"`select cents from prices where id = \\$1`", `200 times|took 1\.\d+s\..* \d\d+ times`}, // the shop gives up after a second
}, {
	name:   "slow-statement",
	always: []string{`GET /authors/\{id\}`, `store\.\(\*Store\)\.CountPraise \(store\.go:\d+\)`},
	bare:   []string{`PostgreSQL \(pgx\)`},
	full:   []string{"`select count\\(\\*\\) from all_reviews where author_id = \\$1 and stars >= \\?`"},
}, {
	name:   "row-lock",
	always: []string{`POST /reserve`, `store\.\(\*Store\)\.Reserve \(store\.go:\d+\)`},
	bare:   []string{`PostgreSQL \(pgx\)`},
	full:   []string{"`update stock set copies = copies - \\?", `POST /restock`, `transaction`},
	guess:  true,
}, {
	// A pool is one cause, told by its slowest victim, which may be on either route that waits.
	name:   "pool",
	always: []string{`GET /balance`, `pool, from store\.\(\*Ledger\)\.(Balance|Refund) \(ledger\.go:\d+\)`, `database/sql`, `pool`},
	full:   []string{`GET /statement`, `store\.\(\*Ledger\)\.Statement \(ledger\.go:\d+\)`},
}, {
	name:   "pgx-pool",
	always: []string{`GET /sales`, `store\.\(\*Store\)\.Sales \(store\.go:\d+\)`, `pgx`, `pool`},
	full:   []string{`GET /export`, `store\.\(\*Store\)\.Export \(store\.go:\d+\)`},
}, {
	name:   "leaked-tx",
	always: []string{`store\.\(\*Ledger\)\.\w+ \(ledger\.go:\d+\)`, `database/sql`, `pool`},
	full:   []string{`POST /refund`, `store\.\(\*Ledger\)\.Refund \(ledger\.go:\d+\)`, `never|leak`},
}, {
	name:   "slow-redis",
	always: []string{`GET /bestsellers`, `main\.\(\*shop\)\.rankAgain \(shop\.go:\d+\)`},
	bare:   []string{`Redis \(go-redis\)`},
	full:   []string{`EVAL`},
}, {
	name:   "grpc-handler",
	always: []string{`GET /stock/\{id\}`, `main\.\(\*shop\)\.stock \(shop\.go:\d+\)|warehouse\.Client\.Count \(rpc\.go:\d+\)`},
	bare:   []string{`gRPC`},
	full:   []string{`bookshop\.Warehouse/Count`},
}, {
	name:   "grpc-dependency",
	always: []string{`GET /books/\{id\}`, `main\.\(\*shop\)\.book\S* \(shop\.go:\d+\)|warehouse\.Client\.Quote \(rpc\.go:\d+\)`},
	bare:   []string{`gRPC`},
	full:   []string{`bookshop\.Warehouse/Quote`},
}, {
	name:   "http-dependency",
	always: []string{`GET /books/\{id\}`, `main\.\(\*shop\)\.deliveryDays \(shop\.go:\d+\)`},
	bare:   []string{`HTTP`},
	full:   []string{`GET 127\.0\.0\.1:\d+/delivery/`},
}, {
	name:   "workers",
	always: []string{`POST /covers`, `main\.\(\*shop\)\.cover \(background\.go:\d+\)`, `worker`, `main\.loadFonts`},
	guess:  true,
}, {
	name:   "slow-job",
	always: []string{`Reindex`, `store\.\(\*Store\)\.CountTitles \(store\.go:\d+\)`},
	bare:   []string{`PostgreSQL \(pgx\)`},
	full:   []string{"`select count\\(\\*\\) from all_books`"},
}}

// bookshop is a running example, with its own traffic.
type bookshop struct {
	url, warehouse string
	integrated     bool
}

func (b bookshop) patterns(in incident) []string {
	if b.integrated {
		return slices.Concat(in.always, in.full)
	}
	return slices.Concat(in.always, in.bare)
}

// switchOn starts incidents for the rest of a test.
func (b bookshop) switchOn(t *testing.T, names string) {
	ask(t, "PUT", b.url+"/incidents/"+names)
	t.Cleanup(func() { b.switchOff(t, names) })
}

func (b bookshop) switchOff(t *testing.T, names string) {
	ask(t, "DELETE", b.url+"/incidents/"+names)
	time.Sleep(time.Second) // no request of the shop's waits longer
}

// explainIncidents records some incidents from their start. If other programs took the
// shop's CPU meanwhile, that was an incident too, and it tries again, twice at most.
func (b bookshop) explainIncidents(t *testing.T, names string) report {
	for try := 1; ; try++ {
		answer := b.explain(t, "format=json", func() { ask(t, "PUT", b.url+"/incidents/"+names) })
		b.switchOff(t, names)
		if r := parseReport(t, answer); try == 3 || !r.starved() {
			return r
		}
		t.Log("the machine was too busy")
	}
}

// explain records until a few seconds after begin has returned. begin is called once the recording runs.
func (b bookshop) explain(t *testing.T, query string, begin func()) string {
	answer := make(chan string, 1)
	go func() { answer <- ask(t, "GET", b.url+"/debug/diag/explain?seconds=4&"+query) }()
	for len(answer) == 0 && !strings.Contains(ask(t, "GET", b.url+"/debug/diag/sessions"), `"running"`) {
		time.Sleep(10 * time.Millisecond)
	}
	begin()
	return <-answer
}

func TestIncidents(t *testing.T) {
	program, command := build(t, "../../examples/bookshop"), build(t, "../../cmd/diagpipe")
	for name, integrated := range map[string]bool{"bare": false, "integrated": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			urls := start(t, program, "-addr=127.0.0.1:0", fmt.Sprint("-integrations=", integrated))
			b := bookshop{urls[0], urls[1], integrated}
			t.Run("none", b.testHealthy)
			for _, in := range incidents {
				t.Run(in.name, func(t *testing.T) { b.testFirstCause(t, in) })
			}
			t.Run("hangs", b.testHangs)
			t.Run("three at once", b.testThree)
			t.Run("trace id", b.testTraceID)
			if integrated {
				t.Run("no values", b.testNoValues)
				t.Run("in the warehouse", b.testWarehouse)
				t.Run("across services", func(t *testing.T) { b.testAcross(t, command) })
			}
		})
	}
}

func (b bookshop) testFirstCause(t *testing.T, in incident) {
	r := b.explainIncidents(t, in.name)
	causes := r.causes()
	if len(causes) == 0 {
		t.Fatalf("no cause: %s", r.Summary)
	}
	t.Log(causes[0])
	if absent := missing(causes[0], b.patterns(in)...); absent != nil {
		t.Errorf("the first cause lacks %q:\n%s", absent, strings.Join(causes, "\n"))
	}
	if got := r.Groups[0].Cause.Guess; b.integrated && got != in.guess {
		t.Errorf("guess is %v: %s", got, causes[0])
	}
}

// A busy machine can make any request slow, and saying so is right. So the shop has three
// chances to be left in peace. Its long poll and its stream must be left out of every answer.
func (b bookshop) testHealthy(t *testing.T) {
	var r report
	for range 3 {
		r = parseReport(t, b.explain(t, "format=json", func() {}))
		for _, g := range r.Groups {
			if !g.Minor && (slices.Contains(g.Routes, "GET /messages") || slices.Contains(g.Routes, "GET /arrivals")) {
				t.Fatalf("waiting on purpose is called slow: %s", g.Summary)
			}
		}
		if !r.Slow && r.causes() == nil && r.Total > 100 && strings.Contains(r.Summary, "Nothing was slow") {
			return
		}
	}
	t.Errorf("of %d healthy requests: %s", r.Total, r.Summary)
}

// testHangs asks only once the trouble has begun, as whoever is paged does.
func (b bookshop) testHangs(t *testing.T) {
	b.switchOn(t, "deadlock,stalled-peer,leaked-tx")
	time.Sleep(2 * time.Second) // until the pool is dry
	patterns := []string{
		`deadlock: main\.\(\*voucherBook\)\.redeem \(hangs\.go:\d+\) may have left \S+ locked`,
		`stuck: main\.\(\*labelPrinter\)\.print \(hangs\.go:\d+\) has held \S+ for .* writes to 127\.0\.0\.1:\d+`,
	}
	if b.integrated {
		patterns = append(patterns, `pool: store\.\(\*Ledger\)\.Refund \(ledger\.go:\d+\).* never gave them back`)
	}
	answer := strings.Join(strings.Fields(ask(t, "GET", b.url+"/debug/diag/diagnose?seconds=3")), " ")
	if absent := missing(answer, patterns...); absent != nil && runtime.GOOS == "linux" {
		t.Errorf("the answer lacks %q:\n%s", absent, answer)
	}
}

func (b bookshop) testThree(t *testing.T) {
	three := incidents[:3] // all in pgx, and through one helper
	causes := b.explainIncidents(t, three[0].name+","+three[1].name+","+three[2].name).causes()
	// The request that keeps the row locked is slow too, and may be among them.
	first := causes[:min(len(causes), 4)]
	for _, in := range three {
		if !slices.ContainsFunc(first, func(cause string) bool { return missing(cause, b.patterns(in)...) == nil }) {
			t.Errorf("%s is not among the first causes:\n%s", in.name, strings.Join(causes, "\n"))
		}
	}
}

func (b bookshop) testTraceID(t *testing.T) {
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	r := parseReport(t, b.explain(t, "format=json&trace="+id, func() {
		ask(t, "GET", b.url+"/authors/1", "traceparent", "00-"+id+"-00f067aa0ba902b7-01")
	}))
	if r.Total != 1 || len(r.Groups) != 1 || r.Groups[0].Slowest.Request.TraceID != id || !slices.Equal(r.Groups[0].Routes, []string{"GET /authors/{id}"}) {
		t.Errorf("got %+v", r)
	}
	if !b.integrated {
		return
	}
	// The shop's own traffic sends no header, so its traces begin in otelhttp.
	r = parseReport(t, b.explain(t, "format=json&route=/authors/%7Bid%7D", func() { b.switchOn(t, "slow-statement") }))
	if len(r.Groups) == 0 || len(r.Groups[0].Slowest.Request.TraceID) != len(id) {
		t.Errorf("no trace id in %+v", r)
	}
}

func (b bookshop) testNoValues(t *testing.T) {
	b.switchOn(t, "slow-redis")
	events := ask(t, "GET", b.url+"/debug/diag/trace?providers=@request,@call,@log&format=ndjson&duration=3s")
	if absent := missing(events, `where email <> \?`, `where email = \$1`, `ZINCRBY`); absent != nil {
		t.Errorf("the recording lacks %q", absent)
	}
	for _, value := range []string{"@example.com", "Middlemarch", "bookshop:", "ZCARD", "postgres://", "redis://"} {
		if strings.Contains(events, value) {
			t.Errorf("the recording has %q", value)
		}
	}
}

var convoy = []string{`bookshop\.Warehouse/Count`, `mutex`, `warehouse\.\(\*Server\)\.recountShelves \(warehouse\.go:\d+\)`}

func (b bookshop) testWarehouse(t *testing.T) {
	b.switchOn(t, "grpc-handler")
	wantFirstParagraph(t, ask(t, "GET", b.warehouse+"/debug/diag/explain?seconds=4"), convoy...)
}

func (b bookshop) testAcross(t *testing.T, command string) {
	for name, patterns := range map[string][]string{
		"grpc-handler":    append([]string{`GET /stock/\{id\}`}, convoy...),
		"http-dependency": {`GET /books/\{id\}`, `GET /delivery/\{id\}`, `warehouse\.planRoute \(warehouse\.go:\d+\)`},
	} {
		t.Run(name, func(t *testing.T) {
			b.switchOn(t, name)
			out, err := exec.Command(command, "explain", b.url, b.warehouse, "--seconds", "4").Output()
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			wantFirstParagraph(t, string(out), patterns...)
		})
	}
}
