package main

import (
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/diagpipe/diagpipe/diag"
)

// findings mounts diagpipe, and returns the findings of /diagnose.
func findings() json.RawMessage {
	mux := http.NewServeMux()
	diag.Mount(mux)
	response, err := http.Get(httptest.NewServer(mux).URL + "/debug/diag/diagnose?seconds=3&format=json")
	if err != nil {
		log.Fatal(err)
	}
	var answer struct{ Findings json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		log.Fatal(response.Status, err)
	}
	return answer.Findings
}
