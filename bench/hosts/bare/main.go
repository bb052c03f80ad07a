// Bare is the least HTTP server, for the size that mounting adds to one.
package main

import (
	"log"
	"net/http"
)

func main() {
	mux := http.NewServeMux()
	log.Fatal(http.ListenAndServe("localhost:0", mux))
}
