// Mounted is the bare server with diagpipe mounted.
package main

import (
	"log"
	"net/http"

	"github.com/diagpipe/diagpipe/diag"
)

func main() {
	mux := http.NewServeMux()
	diag.Mount(mux)
	log.Fatal(http.ListenAndServe("localhost:0", mux))
}
