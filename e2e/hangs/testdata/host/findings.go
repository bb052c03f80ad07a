package main

import (
	"crypto/rand"
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/diagpipe/diagpipe/diag"
)

// findings mounts diagpipe, and returns the findings of /diagnose.
func findings() json.RawMessage {
	mux, token := http.NewServeMux(), rand.Text()
	diag.Mount(mux, diag.WithToken(token))
	request, _ := http.NewRequest(http.MethodGet, httptest.NewServer(mux).URL+"/debug/diag/diagnose?seconds=3&format=json", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	var answer struct{ Findings json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		log.Fatal(response.Status, err)
	}
	return answer.Findings
}
