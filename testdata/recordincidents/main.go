// Recordincidents runs the two examples, switches on each of their incidents in turn, and saves
// a recording of it in the current folder. README.md, one folder up, says how to use it.
//
//	recordincidents APP BOOKSHOP [PATTERN]
//
// APP and BOOKSHOP are the built examples. Only recordings whose names match PATTERN are made.
package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// providers are those that /diagnose records.
const providers = "@request,@call,@log::informational,go.sched,go.cpu*," +
	"go.runtime:::interval=100ms,go.heap:::interval=200ms,go.goroutines:::interval=200ms"

// incident is one recording to make.
type incident struct {
	name    string
	seconds float64
	shows   string // a regular expression for the first lines of /explain and /diagnose
}

var healthy = incident{"healthy", 1.2, `(?s)Nothing was slow.*Nothing stands out`}

var appIncidents = []incident{
	healthy,
	{"lock", 1.2, `1\. GET /quote.*mutex.*slept`},
	{"shard", 1.2, `1\. GET /cart`},
	{"rwlock", 1.2, `1\. \w+ /(stock|checkout).*RWMutex`},
	{"spin", 1.2, `1\. GET /quote.*mutex`},
	{"fanout", 1.2, `1\. GET /shipping.*askFreight`},
	{"downstream", 1.2, `1\. POST /checkout.*/charge`},
	{"pool", 1.2, `pool: GET /orders`},
	{"overload", 1.2, `1\. .*CPU`},
	{"timeout", 1.2, `1\. GET /products.*timeout`},
	{"job", 1.2, `1\. Audit.*askSupplier`},
}

// bareIncidents are recorded with the bookshop's integrations, and without.
var bareIncidents = []incident{
	healthy,
	{"n-plus-one", 1.2, `1\. GET /orders.*N\+1`},
	{"row-lock", 1.5, `1\. POST /reserve`},
	{"pool", 1.5, `1\. .*pool.*Ledger`},
	{"slow-redis", 1.2, `1\. GET /bestsellers`},
	{"grpc-handler", 1.5, `1\. GET /stock`},
}

var bookshopIncidents = slices.Concat(bareIncidents, []incident{
	{"slow-statement", 1.2, `1\. GET /authors.*CountPraise`},
	{"pgx-pool", 1.5, `1\. GET /sales.*pool`},
	{"leaked-tx", 2.5, `1\. .*pool.*(never|leak)`},
	{"grpc-dependency", 1.2, `1\. GET /books.*Quote`},
	{"http-dependency", 1.2, `1\. GET /books.*deliveryDays`},
	{"workers", 1.5, `1\. POST /covers.*loadFonts`},
	{"slow-job", 1.2, `1\. Reindex`},
	{"goroutine-leak", 1.5, `] goroutine-growth`},
	{"memory-leak", 4, `] heap-growth`},
})

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: recordincidents APP BOOKSHOP [PATTERN]")
	}
	wanted := regexp.MustCompile(strings.Join(os.Args[3:], "|"))
	for _, e := range []example{
		{"app", []string{os.Args[1]}, "/faults/", appIncidents},
		{"bookshop", []string{os.Args[2]}, "/incidents/", bookshopIncidents},
		{"bare", []string{os.Args[2], "-integrations=false"}, "/incidents/", bareIncidents},
	} {
		e.incidents = slices.DeleteFunc(e.incidents, func(in incident) bool { return !wanted.MatchString(e.name + "-" + in.name) })
		if len(e.incidents) > 0 {
			e.run()
		}
	}
}

// example is one way to run an example.
type example struct {
	name      string // begins the names of its recordings
	command   []string
	switches  string // the path below which its incidents are switched
	incidents []incident
}

func (e example) run() {
	cmd := exec.Command(e.command[0], append(e.command[1:], "-addr=127.0.0.1:0")...)
	stdout := bufio.NewReader(must(cmd.StdoutPipe()))
	check(cmd.Start())
	defer cmd.Wait()
	defer cmd.Process.Signal(syscall.SIGTERM)
	var servers []string // the shop, and the bookshop's warehouse
	for servers == nil {
		servers = regexp.MustCompile(`http://[\d.:]+`).FindAllString(must(stdout.ReadString('\n')), -1)
	}
	for _, in := range e.incidents {
		// Most incidents strike only now and then, so a short recording can miss one.
		const tries = 8
		for try := 1; !e.record(servers, in); try++ {
			if try == tries {
				log.Printf("%s-%s is not saved, since it never showed", e.name, in.name)
				break
			}
		}
	}
}

// record saves a recording if it shows the incident, and reports whether it did.
func (e example) record(servers []string, in incident) bool {
	time.Sleep(time.Second) // for the start, or the last incident, to be over
	length := time.Duration(in.seconds * float64(time.Second))
	sessions := map[string]string{e.name: startSession(servers[0], length)}
	if e.name == "bookshop" && in.name == "grpc-handler" {
		sessions["warehouse"] = startSession(servers[1], length)
	}
	if in != healthy {
		ask("PUT", servers[0]+e.switches+in.name)
	}
	time.Sleep(length + 200*time.Millisecond)
	if in != healthy {
		ask("DELETE", servers[0]+e.switches+in.name)
	}
	explanation, _, _ := strings.Cut(string(ask("GET", sessions[e.name]+"/explain")), "\n")
	answers := explanation + "\n" + string(ask("GET", sessions[e.name]+"/diagnose"))
	shown := regexp.MustCompile(in.shows).MatchString(answers)
	fmt.Printf("%s-%s: %t: %s\n", e.name, in.name, shown, explanation)
	for name, session := range sessions {
		if shown {
			save(name+"-"+in.name+".nettrace.gz", ask("GET", session+"/trace"))
		}
		ask("DELETE", session)
	}
	return shown
}

// startSession returns the URL of a new session.
func startSession(server string, length time.Duration) string {
	sessions := server + "/debug/diag/sessions"
	var session struct{ ID string }
	check(json.Unmarshal(ask("POST", sessions+"?"+url.Values{"providers": {providers}, "duration": {length.String()}}.Encode()), &session))
	return sessions + "/" + session.ID
}

func save(name string, recording []byte) {
	var packed bytes.Buffer
	w := must(gzip.NewWriterLevel(&packed, gzip.BestCompression))
	must(w.Write(recording))
	check(w.Close())
	check(os.WriteFile(name, packed.Bytes(), 0o644))
}

func ask(method, url string) []byte {
	response := must(http.DefaultClient.Do(must(http.NewRequest(method, url, nil))))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode >= 300 {
		log.Panicf("%s %s: %s: %s", method, url, response.Status, body)
	}
	return body
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check panics, so that the running example is stopped.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
