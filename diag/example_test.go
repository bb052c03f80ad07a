package diag_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type Parcel struct {
	City string `diag:"city"`
}

var shipped = eventpipe.NewEvent[Parcel](eventpipe.NewProvider("Depot"), "Shipped", eventpipe.Options{})

// A service mounts the server once. From outside, a trace is then one request:
//
//	curl 'localhost:8080/debug/diag/trace?providers=Depot&format=ndjson'
func Example() {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithToken("secret")) // without one, a process may not call itself
	defer d.Close()
	service := httptest.NewServer(mux)
	defer service.Close()

	trace, err := http.Get("http://:secret@" + service.Listener.Addr().String() + "/debug/diag/trace?providers=Depot&format=ndjson&stopOn=Depot/Shipped")
	if err != nil {
		log.Print(err)
		return
	}
	defer trace.Body.Close()

	shipped.Write(Parcel{City: "Oslo"})

	var event struct {
		Provider, Event string
		Fields          json.RawMessage
	}
	if err := json.NewDecoder(trace.Body).Decode(&event); err != nil {
		log.Print(err)
	}
	fmt.Printf("%s/%s %s\n", event.Provider, event.Event, event.Fields)
	// Output: Depot/Shipped {"city":"Oslo"}
}

// status returns the status of a GET with one header.
func status(h http.Handler, path, header, value string) string {
	service := httptest.NewServer(h)
	defer service.Close()
	r, _ := http.NewRequest(http.MethodGet, service.URL+path, nil)
	r.Header.Set(header, value)
	response, err := service.Client().Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return response.Status
}

// With no token, only the person at the machine gets in, with curl or a browser. The service
// itself does not, since it may be fetching an address for somebody else.
func ExampleMount() {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithPrefix("/ops"), diag.WithMemoryLimit(64<<20))
	defer d.Close()

	fmt.Println(status(mux, "/ops/info", "Accept", "*/*"))
	// Output: 403 Forbidden
}

// The server is an http.Handler, so it can have a port of its own, away from the
// service's middleware and timeouts.
func ExampleNew() {
	d, err := diag.New(diag.WithToken("secret"))
	if err != nil {
		log.Print(err)
		return
	}
	defer d.Close()

	// In a service: go http.ListenAndServe("localhost:6060", d)
	fmt.Println(status(d, "/debug/diag/sessions", "Authorization", "Bearer secret"))
	// Output: 200 OK
}

func ExampleWithToken() {
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithToken("correct horse"))
	defer d.Close()

	fmt.Println(status(mux, "/debug/diag/info", "Authorization", "Bearer correct horse"))
	fmt.Println(status(mux, "/debug/diag/info", "Authorization", "Bearer guess"))
	// Output:
	// 200 OK
	// 401 Unauthorized
}

func ExampleWithAuthorizer() {
	operators := map[string]bool{"a1b2": true} // stands for the service's own sign-in
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithAuthorizer(func(r *http.Request) error {
		if cookie, err := r.Cookie("session"); err != nil || !operators[cookie.Value] {
			return errors.New("not an operator")
		}
		return nil
	}))
	defer d.Close()

	fmt.Println(status(mux, "/debug/diag/", "Cookie", "session=a1b2"))
	fmt.Println(status(mux, "/debug/diag/", "Cookie", "session=c3d4"))
	// Output:
	// 200 OK
	// 403 Forbidden
}
