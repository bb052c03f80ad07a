package main

import (
	"crypto/rand"
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"

	"github.com/diagpipe/diagpipe/diag"
)

// findings mounts diagpipe, and returns the findings of /diagnose. Like a person, it asks again for
// longer where the answer could not tell, as on a machine with too little CPU for the heap's walk.
func findings() []json.RawMessage {
	mux, token := http.NewServeMux(), rand.Text()
	diag.Mount(mux, diag.WithToken(token))
	url := httptest.NewServer(mux).URL + "/debug/diag/diagnose?format=json&seconds="
	a := ask(url+"3", token)
	if slices.Contains(a.Unknown, unknown{"goroutine-leak"}) {
		a = ask(url+"15", token)
	}
	return a.Findings
}

type unknown struct{ Kind string }

type answer struct {
	Findings []json.RawMessage
	Unknown  []unknown
}

func ask(url, token string) (a answer) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	if err := json.NewDecoder(response.Body).Decode(&a); err != nil || response.StatusCode != http.StatusOK {
		log.Fatal(response.Status, err)
	}
	return a
}
